package cli

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/output/report"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model/snapshot"
)

// changesAround lists this user's changes to the snapshot's servers. It includes the two hours before from,
// since an incident usually begins before anyone watches it.
func changesAround(j journal.Journal, s *snapshot.Snapshot, from, to time.Time) []*journal.Entry {
	const earlier = 2 * time.Hour
	entries, _, _ := j.Entries() // the note is still useful without the journal
	return slices.DeleteFunc(entries, func(e *journal.Entry) bool {
		return e.Time.Before(from.Add(-earlier)) || e.Time.After(to.Add(time.Second)) ||
			e.Server.Addr != s.Target && s.Node(e.Server.Addr) == nil
	})
}

func incidentNote(j journal.Journal, eventLog *timeline.EventLog, shown *snapshot.Snapshot) string {
	const keys = 10
	return report.Note(eventLog, shown, changesAround(j, shown, eventLog.Began, eventLog.Last.Time), keys)
}

// noteWriter returns a function that saves an incident note beside the journal, since copying it through
// the terminal may fail unnoticed.
func noteWriter(j journal.Journal) func(*timeline.EventLog, *snapshot.Snapshot) (text, path string, err error) {
	return func(eventLog *timeline.EventLog, shown *snapshot.Snapshot) (text, path string, err error) {
		text = incidentNote(j, eventLog, shown)
		path = filepath.Join(j.Dir, time.Now().Format("note-20060102-150405.md"))
		err = os.MkdirAll(j.Dir, 0o700)
		if err == nil {
			err = os.WriteFile(path, []byte(text), 0o600)
		}
		return text, path, err
	}
}
