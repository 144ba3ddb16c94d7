// Package compat holds keyheat to what it has released. Nothing in testdata may be changed or removed.
package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/client"
	"github.com/keyheat/keyheat/internal/cli"
	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func linesOf(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	check(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// lost names the first part of the old JSON that the new lacks, or has otherwise. The new may have more.
func lost(path string, before, after any) string {
	switch old := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for name, value := range old {
			if _, kept := fields[name]; !kept {
				return path + "." + name
			} else if part := lost(path+"."+name, value, fields[name]); part != "" {
				return part
			}
		}
	case []any:
		items, isList := after.([]any)
		if !isList || len(items) != len(old) {
			return path
		}
		for i := range old {
			if part := lost(fmt.Sprintf("%s[%d]", path, i), old[i], items[i]); part != "" {
				return part
			}
		}
	default:
		if before != after {
			return fmt.Sprintf("%s, which was %v and is %v", path, before, after)
		}
	}
	return ""
}

// wantWhole checks that what was read from a line says all that the line did.
func wantWhole[Read any](t *testing.T, line string, read Read) {
	t.Helper()
	written, err := json.Marshal(read)
	check(t, err)
	var before, after any
	for text, into := range map[*bytes.Reader]*any{bytes.NewReader([]byte(line)): &before, bytes.NewReader(written): &after} {
		decoder := json.NewDecoder(text)
		decoder.UseNumber()
		check(t, decoder.Decode(into))
	}
	if part := lost(reflect.TypeFor[Read]().String(), before, after); part != "" {
		t.Errorf("%s is lost from %.200s", part, line)
	}
}

func TestJournalOpensWhole(t *testing.T) {
	j := journal.Journal{Dir: "testdata/v1"}
	entries, damaged, err := j.Entries()
	check(t, err)
	var story []string
	for _, e := range entries {
		story = append(story, e.Action+":"+string(e.State))
	}
	const want = "cache:done copies:undone undo:done replica-reads:done limit:done " +
		"ttl:undone undo:done merge:done split:done copies:done warm:done"
	if got := strings.Join(story, " "); got != want || len(damaged) > 0 {
		t.Errorf("it holds %s, and the damaged lines %v", got, damaged)
	}
	for _, line := range linesOf(t, "v1/journal.jsonl") {
		var record struct{ Change json.RawMessage }
		var heading journal.Header
		check(t, json.Unmarshal([]byte(line), &record))
		if json.Unmarshal(record.Change, &heading) == nil {
			change, err := j.Change(heading.ID)
			check(t, err)
			wantWhole(t, string(record.Change), change)
		}
	}
}

func TestRecordingAndReportPlayWhole(t *testing.T) {
	for _, name := range []string{"v1/recording.jsonl", "v1/report.json"} {
		file, err := recording.Open("testdata/" + name)
		check(t, err)
		defer file.Close()
		lines := linesOf(t, name)
		if len(file.Warnings) > 0 || len(file.Times()) != len(lines) || !file.EventLog().Worst.Has(snapshot.ReadHot) {
			t.Fatalf("%s has %d frames of %d, and the warnings %v", name, len(file.Times()), len(lines), file.Warnings)
		}
		for i, at := range file.Times() {
			frame, err := file.At(at)
			check(t, err)
			wantWhole(t, lines[i], frame)
		}
	}
}

func TestRulesAndTapLinesAreReadWhole(t *testing.T) {
	for _, line := range linesOf(t, "v1/rules.jsonl") {
		r, err := rule.Parse([]byte(line))
		check(t, err)
		wantWhole(t, line, r)
	}
	for _, line := range linesOf(t, "v1/tap.jsonl") {
		var read tapline.Line
		check(t, json.Unmarshal([]byte(line), &read))
		wantWhole(t, line, read)
	}
}

func TestSettingsStillSetTheirFlags(t *testing.T) {
	text, err := os.ReadFile("testdata/v1/config.toml")
	check(t, err)
	// It holds secrets, so others may not read it.
	path := t.TempDir() + "/config.toml"
	check(t, os.WriteFile(path, text, 0o600))
	root, args := cli.Commands(), []string{"prod"}
	check(t, root.ParseFlags([]string{"--config", path}))
	check(t, root.PersistentPreRunE(root, args))
	got := args
	for name := range strings.FieldsSeq("budget window hot-share hot-ops alert-hold bell user tls read-only map sources") {
		got = append(got, root.Flags().Lookup(name).Value.String())
	}
	if want := "[cache-1.internal:7001 2% 10s 20% 50000 10s false keyheat true true [10.0.0.2=gateway] [sample,hotkeys]]"; fmt.Sprint(
		got,
	) != want {
		t.Errorf("it sets %v, want %s", got, want)
	}
}

func TestSeriesAndLoaderReadWhatWasStored(t *testing.T) {
	s := testserver.Start(t)
	// The slice is so long that the first one is still being filled.
	const century = 100 * 365 * 24 * time.Hour
	s.Do("SET visits:0 7")
	s.Do(`SET product:1 {"Name":"lamp"}`)
	rdb := s.Client()
	defer rdb.Close()
	check(t, rdb.Set(t.Context(), "product:2", "", time.Hour).Err())
	heat, err := client.Attach(rdb, client.Options{})
	check(t, err)
	defer heat.Close()
	visits, err := heat.Series("visits", century, century)
	check(t, err)
	counts, err := visits.Last(t.Context(), 1)
	check(t, err)
	type product struct{ Name string }
	products, err := client.NewLoader(
		heat,
		client.LoaderOptions[product]{Prefix: "product:", Load: func(context.Context, string) (product, error) { return product{"loaded"}, nil }},
	)
	check(t, err)
	lamp, err := products.Get(t.Context(), "1")
	check(t, err)
	if _, err := products.Get(t.Context(), "2"); counts[0] != 7 || lamp.Name != "lamp" || !errors.Is(err, client.ErrAbsent) {
		t.Errorf("they give %v, %v and %v", counts, lamp, err)
	}
}

func TestSplitKeysKeepTheirValues(t *testing.T) {
	s := testserver.Start(t)
	for _, command := range linesOf(t, "v1/split-keys.txt") {
		s.Do("%s", command)
	}
	rdb := s.Client()
	defer rdb.Close()
	heat, err := client.Attach(rdb, client.Options{})
	check(t, err)
	defer heat.Close()
	left, err := heat.Counter("stock:1001").Value(t.Context())
	check(t, err)
	fans, err := heat.Set("fans:{7}", 3)
	check(t, err)
	for _, member := range []string{"1", "2", "3", "4"} {
		if has, err := fans.Contains(t.Context(), member); !has {
			t.Errorf("%s is no member: %v", member, err)
		}
	}
	if left != 1+40+5+40-3 {
		t.Errorf("the counter is %d", left)
	}
	// Applications outlive a release, and keyheat knows their calls by these.
	if shas := linesOf(t, "v1/scripts.txt"); len(slices.DeleteFunc(shas, split.IsScript)) > 0 {
		t.Errorf("a script is no longer known")
	}
}
