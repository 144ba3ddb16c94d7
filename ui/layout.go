package ui

import "github.com/keyheat/keyheat/model/snapshot"

const (
	// listHeaderLines counts a list's title and its column headings.
	listHeaderLines = 2

	// A terminal at least sidePaneMinWidth wide shows the details beside the keys.
	sidePaneMinWidth = 130
	sidePaneWidth    = 44
)

// visibleRows is how many rows each of the dashboard's lists has room for. The groups have the keys' room.
type visibleRows struct {
	nodes, keys int
	// rules is 0 if the list of rules is hidden.
	rules int
}

// shareRows divides the body's lines among the dashboard's lists.
func shareRows(snap *snapshot.Snapshot, terminal size, nodesFocused bool) (rows visibleRows) {
	const minHeightForRules, linesPerRule = 16, 8
	if terminal.height >= minHeightForRules {
		rows.rules = min(len(snap.Rules), terminal.height/linesPerRule)
	}
	withoutRules := terminal.bodyHeight() - 2*listHeaderLines
	shared := withoutRules
	if rows.rules > 0 {
		shared -= listHeaderLines + rows.rules
	}
	// The rules take their lines from the keys first, so that the nodes stay in their places.
	rows.nodes = min(withoutRules*2/5, shared-3)
	if nodesFocused && terminal.width < sidePaneMinWidth {
		rows.nodes = shared - 2
	}
	rows.nodes = max(min(rows.nodes, len(snap.Nodes)), 1)
	rows.keys = shared - rows.nodes
	return rows
}
