package proxy

import "verbot/swap"

func (x *exchange) approveUse(*swap.Plan) error { return nil }
