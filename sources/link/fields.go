package link

// Fields is a reply of names and values in turn, which is how RESP2 writes a map.
// It is for the replies that go-redis has no exact type for.
type Fields []any

// List returns a reply's elements, or none if it is not an array.
func List(reply any) []any {
	list, _ := reply.([]any)
	return list
}

func (f Fields) get(name string) any {
	for at := 0; at+1 < len(f); at += 2 {
		if word, _ := f[at].(string); word == name {
			return f[at+1]
		}
	}
	return nil
}

// Has reports whether the field is there.
func (f Fields) Has(name string) bool { return f.get(name) != nil }

// Int is 0 unless the field is an integer.
func (f Fields) Int(name string) int64 {
	n, _ := f.get(name).(int64)
	return n
}

// Text is empty unless the field is a string.
func (f Fields) Text(name string) string {
	text, _ := f.get(name).(string)
	return text
}

// Counts reads a field that is itself names and integers in turn.
func (f Fields) Counts(name string) map[string]int64 {
	list, counts := List(f.get(name)), map[string]int64{}
	for at := 0; at+1 < len(list); at += 2 {
		if key, ok := list[at].(string); ok {
			counts[key], _ = list[at+1].(int64)
		}
	}
	return counts
}
