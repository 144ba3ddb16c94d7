// Package webhook posts alerts to a URL.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/output/markdown"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	queueSize      = 256
	maxAttempts    = 3
	requestTimeout = 5 * time.Second
	// closeTimeout is how long alerts that are still queued may delay an exit.
	closeTimeout = 2 * time.Second
)

// payload is a public interface. Chat services show its text.
type payload struct {
	Version int            `json:"version"`
	Target  string         `json:"target"`
	Text    string         `json:"text"`
	Event   snapshot.Event `json:"event"`
}

// Hook posts alerts in order, on a goroutine of its own. Its URL is a secret, and never appears in a message.
type Hook struct {
	url, target string
	client      http.Client
	failed      func(why string)
	queue       chan snapshot.Event
	done        chan struct{}
	cancel      context.CancelFunc
}

// Check returns an error unless the address is an HTTP or HTTPS URL.
func Check(address string) error {
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New("use a URL that starts with http:// or https://")
	}
	return nil
}

// Start returns a hook for alerts about the target. It calls failed for each alert that is lost.
func Start(address, target string, failed func(why string)) *Hook {
	ctx, cancel := context.WithCancel(context.Background())
	h := &Hook{
		url: address, target: target, failed: failed, queue: make(chan snapshot.Event, queueSize),
		done: make(chan struct{}), cancel: cancel,
	}
	// Following a redirect would turn the POST into a GET, and lose the alert unnoticed.
	h.client = http.Client{
		Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	go func() {
		defer close(h.done)
		for event := range h.queue {
			if err := h.deliver(ctx, event); err != nil {
				failed(fmt.Sprintf("The webhook did not take an alert (%s, %s): %v.", event.Name, event.State, err))
			}
		}
	}()
	return h
}

// Send queues an alert without waiting. It drops the alert if the queue is full.
func (h *Hook) Send(event snapshot.Event) {
	select {
	case h.queue <- event:
	default:
		h.failed("The webhook is too far behind, so an alert was dropped.")
	}
}

// Close waits briefly for the queued alerts to be sent, and stops the hook.
func (h *Hook) Close() {
	close(h.queue)
	defer time.AfterFunc(closeTimeout, h.cancel).Stop()
	<-h.done
	h.cancel()
}

// chatEscapes covers the characters that Slack interprets even inside a code span.
var chatEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (h *Hook) deliver(ctx context.Context, event snapshot.Event) error {
	text := fmt.Sprintf("keyheat, %s on %s: %s", event.State, markdown.Code(h.target), markdown.Text(event.Text))
	body, err := json.Marshal(payload{1, h.target, chatEscapes.Replace(text), event})
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		permanent, err := h.post(ctx, body)
		if err == nil || permanent || try == maxAttempts {
			return err
		}
		select {
		case <-time.After(time.Duration(try) * time.Second):
		case <-ctx.Done():
			return err
		}
	}
}

// post sends the body once, and reports whether a failure is permanent, so that a retry is pointless.
func (h *Hook) post(ctx context.Context, body []byte) (permanent bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return true, errors.New("its URL cannot be used")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := h.client.Do(request)
	if err != nil {
		return false, errors.Unwrap(err) // without the URL
	}
	_ = response.Body.Close()
	if status := response.StatusCode; status >= 300 {
		return status < 500 && status != http.StatusTooManyRequests, fmt.Errorf("it answered %d %s", status, http.StatusText(status))
	}
	return false, nil
}
