package ui

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/internal/output/report"
	"github.com/keyheat/keyheat/themes"
)

// FuzzRecording draws every page of any recording that can be opened.
func FuzzRecording(f *testing.F) {
	const start = `{"version":1,"time":"2026-01-02T15:04:05Z","nodes":[{"addr":"a","up":true,"heat":-9,"trend":[1e308,-1]}],`
	f.Add([]byte(start + `"keys":[{"key":"\u0007","node":"a","share":9,"hot":true,"copy_of":{"key":"b"}}],` +
		`"findings":[{"kind":"read-hot","node":"a"}]}`))
	f.Add([]byte(start + `"mitigations":[{"kind":"copies"}],"slots":[{"name":"x"}],"events":[{"state":"firing"}],` +
		`"tap":{"senders":[{}]},"lfu_scan":{},"input":{}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		path := filepath.Join(t.TempDir(), "recording")
		if err := os.WriteFile(path, text, 0o600); err != nil || bytes.Count(text, []byte("\n")) > 5 {
			return
		}
		file, err := recording.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		theme, _ := themes.Choose("mono", nil, os.Getenv)
		options := Options{Theme: theme, Operator: &actions.Operator{ReadOnly: true}, Past: file, EventLog: file.EventLog}
		recorded, err := newRecordedPlayback(options)
		if err != nil {
			return
		}
		r := &rig{screen: newScreen(options, recorded), t: t}
		r.Update(tea.WindowSizeMsg{Width: 140, Height: 30})
		shown := report.Note(file.EventLog(), file.EventLog().Worst, nil, 20)
		for key := range strings.FieldsSeq("enter esc i e a f esc tab enter esc tab enter esc esc v v v enter") {
			r.keys(key)
			shown += r.View().Content
		}
		if strings.Contains(shown, "\a") {
			t.Error("a control character reached the screen")
		}
	})
}
