package actions

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
)

func (s *site) isProxy() bool {
	kind, _ := s.roster.Members()
	return kind == topology.Proxy
}

// passProxy moves the draft to the one back end that its change is on, or refuses it.
func (d *draft) passProxy(ctx context.Context) (err error) {
	d.Title = "Change " + d.site.target.Addr + ", which is a proxy"
	backends, backend := d.site.roster.Primaries(), ""
	switch action := d.Request.Action; {
	case action != TTL && action != Undo && action != Finish:
		d.object(Refusal, "proxy", "Change the key's TTL (t), or use the remedy in the application itself.",
			"A proxy passes on no Pub/Sub and hides where it puts a key, so applications behind it can follow no rule, and find no copy or part.")
	case len(backends) == 0:
		d.object(Refusal, "proxy", "Name the servers behind it with --backends.", "A proxy does not tell its servers apart or give their clocks, which the journal needs.")
	case action == TTL:
		backend, err = d.backendWith(ctx, d.Request.Key, backends)
	default:
		backend, err = d.backendChanged(backends)
	}
	if err != nil || d.refused() {
		return err
	}
	direct := d.site.target.Fresh()
	direct.Behind = target.Behind{}
	behind, err := openSite(ctx, direct, d.site.db, []string{backend})
	if err == nil {
		d.site.close()
		d.site = behind
	}
	return err
}

func (d *draft) backendWith(ctx context.Context, key string, backends []string) (string, error) {
	var holders []string
	for _, n := range d.site.all(ctx, backends) {
		keyType := redis.NewStatusCmd(ctx, "TYPE", key)
		if err := d.ask(ctx, n, keyType); err != nil || d.refused() {
			return "", err
		} else if keyType.Val() != "none" {
			holders = append(holders, n.addr)
		}
	}
	if len(holders) > 1 {
		d.object(Refusal, "proxy", "Point keyheat at the one that the proxy uses.", "%s is on several back ends: %s.", brief(key), some(holders))
	}
	// If none has it, any will say that it is missing.
	return append(holders, backends[0])[0], nil
}

// backendChanged is the one with the change that recall will then find.
func (d *draft) backendChanged(backends []string) (string, error) {
	entries, _, err := d.operator.Journal.Entries()
	for _, e := range slices.Backward(entries) {
		eligible := d.Request.Action == Undo && e.Undoable(time.Now()) || d.Request.Action == Finish && e.Unfinished(time.Now())
		if slices.Contains(backends, e.Server.Addr) && (e.ID == d.Request.ID || d.Request.ID == "" && eligible) {
			return e.Server.Addr, nil
		}
	}
	return backends[0], err
}
