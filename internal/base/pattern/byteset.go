package pattern

// byteSet does what strings.IndexAny does, without building the set anew for each
// search. That took a fifth of the time of counting a command.
type byteSet [256]bool

func newByteSet(members string) *byteSet {
	var set byteSet
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

// first returns the position of the first member in text, or -1.
func (s *byteSet) first(text string) int {
	for i := range len(text) {
		if s[text[i]] {
			return i
		}
	}
	return -1
}

// last returns the position of the last member in text, or -1.
func (s *byteSet) last(text string) int {
	i := len(text) - 1
	for i >= 0 && !s[text[i]] {
		i--
	}
	return i
}

// hasAll reports whether every byte of text is a member.
func (s *byteSet) hasAll(text string) bool {
	for i := range len(text) {
		if !s[text[i]] {
			return false
		}
	}
	return true
}
