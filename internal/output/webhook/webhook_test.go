package webhook

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/model/snapshot"
)

func TestAlertIsTriedAgainAndItsKeyStaysText(t *testing.T) {
	got, tries := make(chan payload, 1), 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var p payload
		tries++
		if tries == 1 || json.NewDecoder(r.Body).Decode(&p) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		got <- p
	}))
	defer server.Close()
	h := Start(server.URL, "cache", func(why string) { t.Error(why) })
	defer h.Close()
	h.Send(snapshot.Event{State: snapshot.Firing, Key: &snapshot.Key{Text: "<!channel>", Raw: "<!channel>"}, Text: "<!channel> is hot."})
	if p := <-got; p.Text != "keyheat, firing on `cache`: `&lt;!channel&gt;` is hot." || p.Event.Key.Raw != "<!channel>" || p.Version != 1 {
		t.Errorf("the payload is %+v", p)
	}
}

func TestLostAlertIsReportedWithoutTheURL(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/elsewhere", http.StatusFound))
	for _, want := range []string{"302 Found", "connection refused"} {
		var message string
		h := Start(server.URL+"/secret", "cache", func(why string) { message = why })
		h.Send(snapshot.Event{Name: "key-ops", State: snapshot.Firing})
		h.Close()
		if !strings.Contains(message, want) || strings.Contains(message, "secret") {
			t.Errorf("it said %q, want %q", message, want)
		}
		server.Close()
	}
}
