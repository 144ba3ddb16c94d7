package model

import "slices"

// GroupCopies moves each copy to just below its key. It adds the row of a key
// whose copies alone were seen, if admits takes it.
func GroupCopies(rows []*Row, admits func(Key) bool) []*Row {
	if !slices.ContainsFunc(rows, func(r *Row) bool { return r.CopyOf != nil }) {
		return rows
	}
	grouped := make([]*Row, 0, len(rows))
	placed := map[Key]bool{}
	for _, row := range rows {
		original := row.Original()
		family := Key{Raw: original.Raw, DB: original.DB}
		isCopy := func(r *Row) bool { return r.CopyOf != nil && r.CopyOf.SameKey(original) }
		switch {
		case placed[family]:
			continue
		case !slices.ContainsFunc(rows, isCopy):
			grouped = append(grouped, row)
			continue
		}
		placed[family] = true
		first := len(grouped)
		for _, r := range rows {
			if r.CopyOf == nil && r.SameKey(original) {
				grouped = append(grouped, r)
			}
		}
		if len(grouped) == first && admits(original) {
			grouped = append(grouped, UnknownRow(original))
		}
		for _, r := range rows {
			if isCopy(r) {
				grouped = append(grouped, r)
			}
		}
	}
	return grouped
}
