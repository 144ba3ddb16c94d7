package ui

import (
	"fmt"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/output/live"
	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/themes"
)

// rig is a screen that shows a real model. It feeds the model with traffic, on a simulated clock.
type rig struct {
	*screen
	t     testing.TB
	model *model.Model
	feed  *live.Feed
	// options are those that the screen was made with.
	options Options
	clock   time.Time
	// loads holds each node's keys, with the number of commands that each gets in one tick.
	loads []map[string]int
}

func addrOf(node int) string { return fmt.Sprint("10.0.0.1:", 7000+node) }

func shopLoads() []map[string]int {
	return []map[string]int{
		{"user:1": 300, "商品:限定セール:一〇〇一:とても長い名前": 200},
		{"product:1001": 4000, "evil\x1b[2J\n\u202e": 100},
		{"cart:7": 400, strings.Repeat("long:", 400): 50, "": 20},
	}
}

// newRig returns a rig that has run for two seconds. A node whose load is nil is down.
func newRig(t testing.TB, themeName string, loads []map[string]int, configure ...func(*Options)) *rig {
	theme, err := themes.Choose(themeName, nil, func(string) string { return "" })
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, clock: time.Unix(1_700_000_000, 0), loads: loads}
	r.model = model.New(model.Config{Target: addrOf(0), Thresholds: diagnosis.DefaultThresholds(), Budget: 0.01, Start: r.clock})
	var members []model.Member
	for node := range loads {
		members = append(members, model.Member{Addr: addrOf(node), Role: snapshot.Primary})
	}
	r.model.SetMembers("cluster", members, nil, r.clock)
	frames := &recording.RingBuffer{}
	r.feed = live.New(r.model, timeline.Alerts{Hold: time.Second})
	r.feed.OnFrame = append(r.feed.OnFrame, frames.Add)
	r.options = Options{Theme: theme, Window: snapshot.Live, Operator: &actions.Operator{}, Past: frames, EventLog: r.feed.EventLog}
	for _, change := range configure {
		change(&r.options)
	}
	r.screen = newScreen(r.options, newLivePlayback(r, r.options))
	r.resize(80, 24)
	r.pass(2 * time.Second)
	return r
}

func (r *rig) Snapshot(_ time.Time, window snapshot.Window) *snapshot.Snapshot {
	return r.feed.Snapshot(r.clock, window)
}

func (r *rig) NextSnapshot(now time.Time) time.Time { return now }

func (r *rig) Subscribe() <-chan struct{} { return r.feed.Subscribe() }

// pass runs the traffic and the screen for a length of time.
func (r *rig) pass(length time.Duration) {
	const bursts, weight = 2, 5
	for range length / clock.Tick {
		r.clock = r.clock.Add(clock.Tick)
		for node, load := range r.loads {
			if load == nil {
				r.model.AddFault(addrOf(node), snapshot.Down, addrOf(node)+" refused the connection")
				continue
			}
			batch := model.Batch{Weight: weight}
			for name, count := range load {
				for range count / bursts / weight {
					batch.Ops++
					batch.Accesses = append(batch.Accesses, model.Access{Key: []byte(name), Command: "GET", Caller: []byte("web-1")})
				}
			}
			for range bursts {
				r.model.AddBatch(addrOf(node), &batch)
			}
			r.model.AddPoll(addrOf(node), model.Poll{
				Time: r.clock, Interval: clock.Tick, Sources: []snapshot.Source{snapshot.Sample},
				Usage: model.Usage{Seconds: clock.Tick.Seconds(), Ops: float64(bursts * weight * batch.Ops), Cost: 0.001},
			})
		}
		snap := r.Snapshot(r.clock, r.playback.window)
		r.Update(tickMsg{snapshot: snap, events: r.feed.EventLog()})
	}
}

// addRules replaces the rules in force with one for each key, which gives that key a copy.
func (r *rig) addRules(keys ...string) {
	var rules []snapshot.ActiveRule
	for i, key := range keys {
		made := &rule.Rule{
			Kind: rule.Kept, Key: []byte(key), Copies: [][]byte{[]byte(key + ":copy")}, StaleMs: 2000, By: "\x1b[2J",
			Rev: r.clock.UnixMicro() + int64(i), ExpiresMs: r.clock.Add(time.Hour).UnixMilli(),
		}
		rules = append(rules, snapshot.NewActiveRule([]*rule.Rule{made}, func(string) string { return addrOf(1) }, r.clock, 0))
	}
	r.model.SetRules(rules)
	r.pass(time.Second)
}

// showDialog opens a dialog with a made-up plan. The end-to-end tests have real plans.
func (r *rig) showDialog(level actions.Level) {
	request := actions.Copies.Remedy().Request()
	long := strings.Repeat("long words 商品 ", 20)
	r.apply(r.actions.propose(request))
	d := r.modal.(*dialog)
	r.Update(plannedMsg{d, d.attempt, &actions.Plan{
		Request: request, Title: long, Guards: []actions.Guard{{Level: level, Reason: long}},
		Lines: []actions.Line{{Label: "key", Text: long}}, Commands: []string{long},
	}, nil})
}

func (r *rig) resize(width, height int) { r.Update(tea.WindowSizeMsg{Width: width, Height: height}) }

var namedKeys = map[string]rune{
	"enter": tea.KeyEnter, "esc": tea.KeyEscape, "tab": tea.KeyTab, "space": tea.KeySpace, "left": tea.KeyLeft, "right": tea.KeyRight,
}

// keys presses each of the keys, which are separated by spaces.
func (r *rig) keys(names string) {
	for name := range strings.FieldsSeq(names) {
		msg := tea.KeyPressMsg{Code: rune(name[0]), Text: name}
		if code, ok := namedKeys[name]; ok {
			msg = tea.KeyPressMsg{Code: code}
		}
		_, cmd := r.Update(msg)
		// A modal's commands would wait for a timer or call a server.
		if r.modal == nil {
			r.run(cmd)
		}
	}
}

// run runs a command, which may be nil or a batch, and gives its messages to the screen.
func (r *rig) run(cmd tea.Cmd) {
	if cmd == nil {
		return
	}
	switch msg := cmd().(type) {
	case tea.BatchMsg:
		for _, each := range msg {
			r.run(each)
		}
	default:
		r.Update(msg)
	}
}

func (r *rig) text() string { return ansi.Strip(r.View().Content) }

// want checks that each text is on the screen, or that it is not if it starts with "no ".
func (r *rig) want(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		part, unwanted := strings.CutPrefix(part, "no ")
		if strings.Contains(r.text(), part) == unwanted {
			r.t.Errorf("%q should be on the screen: %v\n%s", part, !unwanted, r.text())
		}
	}
}
