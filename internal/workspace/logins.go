package workspace

// loginSettings returns the files in which agents keep their logins, with placeholders in them.
func (h *host) loginSettings(bare bool) []clientSetting { return nil }
