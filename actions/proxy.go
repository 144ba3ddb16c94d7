package actions

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/target"
)

// connectBehindProxy replaces the planner's connection to a proxy with one to the backend that the change is on.
// It refuses the actions that cannot work behind a proxy.
func connectBehindProxy(ctx context.Context, p *planner) (err error) {
	p.plan.Title = "Change " + p.conn.target.Addr + ", which is a proxy"
	backends := p.conn.topology.Primaries()
	var backend string
	switch action := p.request.Action; {
	case action != TTL && action != Undo && action != Finish:
		p.plan.addGuard(Refusal, "proxy", "Change the key's TTL (t), or use the remedy in the application itself.",
			"A proxy passes on no Pub/Sub and hides where it puts a key, "+
				"so applications behind it can follow no rule, and find no copy or part.")
	case len(backends) == 0:
		p.plan.addGuard(Refusal, "proxy", "Name the servers behind it with --backends.",
			"A proxy does not tell its servers apart or give their clocks, which the journal needs.")
	case action == TTL:
		backend, err = backendHolding(ctx, p, p.request.Key, backends)
	default:
		backend, err = backendOfChange(p, backends)
	}
	if err != nil || p.plan.refused() {
		return err
	}
	direct := p.conn.target.Fresh()
	direct.Behind = target.Behind{}
	behind, err := connectVia(ctx, direct, p.conn.db, []string{backend})
	if err == nil {
		p.conn.close()
		p.conn = behind
	}
	return err
}

// backendHolding returns the backend that has the key.
func backendHolding(ctx context.Context, p *planner, key string, backends []string) (string, error) {
	var holders []string
	for _, n := range p.conn.nodesAt(ctx, backends) {
		keyType := redis.NewStatusCmd(ctx, "TYPE", key)
		if err := p.query(ctx, n, keyType); err != nil || p.plan.refused() {
			return "", err
		} else if keyType.Val() != "none" {
			holders = append(holders, n.addr)
		}
	}
	if len(holders) > 1 {
		p.plan.addGuard(Refusal, "proxy", "Point keyheat at the one that the proxy uses.",
			"%s is on several back ends: %s.", keyText(key), listText(holders))
	}
	// If none has it, any backend will report that it is missing.
	return append(holders, backends[0])[0], nil
}

// backendOfChange returns the backend of the change to undo or finish. findChange then finds that change on it.
func backendOfChange(p *planner, backends []string) (string, error) {
	entries, _, err := p.operator.Journal.Entries()
	for _, e := range slices.Backward(entries) {
		eligible := p.request.Action == Undo && e.Undoable(time.Now()) || p.request.Action == Finish && e.Unfinished(time.Now())
		if slices.Contains(backends, e.Server.Addr) && (e.ID == p.request.ID || p.request.ID == "" && eligible) {
			return e.Server.Addr, nil
		}
	}
	return backends[0], err
}
