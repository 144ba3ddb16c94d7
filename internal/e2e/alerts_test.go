package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

// awkward is a key name that needs escaping everywhere: it holds Markdown, a Slack mention and the end of a Prometheus label.
const awkward = "<!channel>|*`\"}\n"

func TestAlertReachesTheScreenTheBellTheWebhookTheNoteAndTheReplay(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	posts := make(chan snapshot.Event, 16)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Event snapshot.Event }
		if json.NewDecoder(r.Body).Decode(&body) == nil {
			posts <- body.Event
		}
	}))
	defer hook.Close()
	s := testserver.Start(t)
	s.Admin.Set(t.Context(), awkward, "hunter2", 0)
	load := s.Drive(hotRate, cmd("GETSET", awkward, "hunter2"))
	recording := filepath.Join(t.TempDir(), "incident.jsonl")

	terminal := testtool.StartTerminal(t, 100, 40,
		testtool.Command(t, s.Addr, "--alert-ops", "1000", "--alert-hold", "1s", "--webhook", hook.URL, "--record", recording))
	terminal.Await("1 alert")
	terminal.Type("e")
	load.Stop()
	wantContains(t, terminal.Await("alert key-ops resolved"), "alert key-ops firing", "write-hot began")
	for _, want := range []snapshot.EventState{snapshot.Firing, snapshot.Resolved} {
		if e := <-posts; e.State != want || e.Name != "key-ops" || e.Key.Raw != awkward {
			t.Errorf("the webhook got %+v, want %s", e, want)
		}
	}
	if rings := strings.Count(regexp.MustCompile("\x1b\\][^\a]*\a").ReplaceAllString(terminal.Output(), ""), "\a"); rings != 1 {
		t.Errorf("the bell rang %d times", rings)
	}
	terminal.Type("N")
	terminal.Await("Copied, and saved as")
	terminal.Type("q")
	terminal.End()

	saved, _ := filepath.Glob(filepath.Join(testtool.StateHome(t), "keyheat", "note-*.md"))
	text := readFile(t, recording)
	if len(saved) != 1 || strings.Contains(text, "hunter2") {
		t.Fatalf("the notes are %v, and the recording is %s", saved, text)
	}
	if err := os.Truncate(recording, int64(len(text)-100)); err != nil {
		t.Fatal(err)
	}
	replayed := testtool.Run(t, testtool.Command(t, "replay", recording))
	wantContains(t, replayed.Stderr, "cut short")
	for _, note := range []string{readFile(t, saved[0]), replayed.Stdout} {
		wantContains(t, note, "## Timeline", "alert key-ops firing",
			"| `` <!channel>\\|*`\\\"}\\n `` **hot** |", "## Callers", "## Actions")
	}

	player := testtool.StartTerminal(t, 100, 30, testtool.Command(t, "replay", recording))
	wantContains(t, player.Await("HOT  <!channel>"), "REPLAY")
	player.Type("t")
	player.Await("This is a recording")
	player.Type("q")
	player.End()
	again := testtool.Run(t, testtool.Command(t, "report", s.Addr, "--record", recording))
	if again.Status != 1 || !strings.Contains(again.Stderr, "exists") {
		t.Errorf("recording over it gives %+v", again)
	}
}

func TestNoteListsAChange(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET page 1 EX 600")
	hammer(s, "page")
	testtool.Run(t, testtool.Command(t, "act", "ttl", "page", s.Addr, "--ttl", "2h", "--yes"))
	note := testtool.Run(t, testtool.Command(t, "report", s.Addr, "--markdown", "--duration", "2s")).Stdout
	_, actions, _ := strings.Cut(note, "## Actions")
	wantContains(t, note, "### read-hot", "| `page` **hot** |")
	wantContains(t, actions, "page", "| done |")
}

func TestMetricsAreBoundedAndTheExampleRulesUseThem(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.StartReplica()
	// A replica beside a busier one is skewed.
	s.StartReplica().Drive(hotRate, cmd("GET", "a"), cmd("GET", "b"), cmd("GET", "c"))
	s.Drive(2*hotRate, cmd("GET", awkward))
	addr := testserver.ClosedPort(t)
	testtool.Follow(t, s.Addr, "--metrics", addr, "--top", "2").Until("the key is hot", func(s *snapshot.Snapshot) bool {
		return isHot(awkward)(s) && s.Has(snapshot.SkewedNode)
	})
	response, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	metrics := string(body)
	wantContains(t, metrics, `keyheat_key_hot{db="0",key="<!channel>|*`+"`"+`\\\"}\\n",node="`+s.Addr+`"} 1`)
	if keys := strings.Count(metrics, "\nkeyheat_key_ops_per_second{"); keys > 2 || strings.Contains(metrics, "NaN") {
		t.Errorf("there are %d keys in:\n%s", keys, metrics)
	}
	for _, name := range regexp.MustCompile(`keyheat_\w+`).FindAllString(readFile(t, "../../docs/examples/alerts.yml"), -1) {
		wantContains(t, metrics, "# TYPE "+name+" gauge")
	}
}

func TestCrowdedTagFailsAReportAndALostAlertIsReportedOnStderr(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := testserver.StartCluster(t, 1, 0)[0]
	var gets [][]any
	for i := range 100 {
		gets = append(gets, cmd("GET", fmt.Sprint("{sale}:", i)))
	}
	s.Drive(hotRate/50, gets...)
	refuser := httptest.NewServer(http.NotFoundHandler())
	defer refuser.Close()
	result := testtool.Run(t, testtool.Command(t, "report", s.Addr, "--fail-on-hot",
		"--duration", "3s", "--alert-ops", "1", "--alert-hold", "1ms", "--webhook", refuser.URL))
	if result.Status != 3 || !strings.Contains(result.Stdout, "The hash tag {sale}") || !strings.Contains(result.Stderr, "404") {
		t.Errorf("the report gave %+v", result)
	}
}
