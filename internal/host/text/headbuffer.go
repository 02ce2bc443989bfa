package text

// A HeadBuffer keeps the first Limit bytes of what is written to it, and drops the rest.
type HeadBuffer struct {
	Limit int
	Bytes []byte
}

func (b *HeadBuffer) Write(p []byte) (int, error) {
	b.Bytes = append(b.Bytes, p[:min(len(p), b.Limit-len(b.Bytes))]...)
	return len(p), nil
}
