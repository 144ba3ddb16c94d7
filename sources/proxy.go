package sources

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/twemproxy"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
)

const proxyPollEvery = time.Second

// proxyWatcher asks a proxy the little that it passes on, and reads twemproxy's statistics.
type proxyWatcher struct {
	*fleet
	client *redis.Client
	before map[string]twemproxy.Server
	read   time.Time
}

// unreached holds the back ends that have never answered keyheat, and whether the proxy's statistics stand in for them.
type unreached struct {
	mu       sync.Mutex
	problems map[string]string
	covered  map[string]bool
}

// note takes an empty problem for one that has answered. It reports whether the statistics show that the back end is there.
func (u *unreached) note(addr, problem string) (covered bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.problems == nil {
		u.problems, u.covered = map[string]string{}, map[string]bool{}
	}
	u.problems[addr] = problem
	return u.covered[addr]
}

// cover returns the problem of a back end that needs a stand-in, and has one.
func (u *unreached) cover(addr string, connected bool) (problem string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.problems[addr] == "" {
		return ""
	} else if u.covered[addr] = connected; !connected {
		return ""
	}
	return u.problems[addr]
}

func (f *fleet) watchProxy(ctx context.Context) {
	w := &proxyWatcher{fleet: f, client: f.target.ProxyClient(f.input.own.to(f.target.Addr))}
	defer w.client.Close()
	defer context.AfterFunc(ctx, func() { _ = w.client.Close() })()
	for began := time.Now(); ; began = time.Now() {
		if w.poll(ctx) {
			w.probe(ctx)
		}
		if !sleepUntil(ctx, w.model.NextTick(began.Add(proxyPollEvery-clock.Tick/2))) {
			return
		}
	}
}

func (w *proxyWatcher) poll(ctx context.Context) (answers bool) {
	addr, began := w.target.Addr, time.Now()
	err := w.client.Ping(ctx).Err()
	reading := model.Poll{Time: time.Now(), Latency: time.Since(began), Interval: proxyPollEvery, Indirect: true, Role: snapshot.Proxy}
	reading.Blind = "it is a proxy, or has INFO switched off, and so shows neither its load nor its keys"
	if !w.target.Behind.Given() {
		reading.Degradations = []snapshot.Degradation{{
			Effect: "It is a proxy, or has INFO switched off, so the servers behind it are not seen", Fix: "name them with --backends, or for twemproxy add --proxy-stats 22222",
		}}
	}
	if w.target.Behind.Stats != "" {
		w.readStats(ctx, &reading)
	}
	if err == nil {
		w.model.AddPoll(addr, reading)
	} else if fault := w.target.ExplainLoss(addr, err); ctx.Err() == nil {
		w.model.AddFault(addr, states[fault.Cause], fault.Text)
	}
	return err == nil
}

// readStats gives the load of each back end that keyheat cannot ask, and that of the proxy unless an input does.
func (w *proxyWatcher) readStats(ctx context.Context, proxy *model.Poll) {
	// twemproxy gives its counts as of the request before, once its main thread has had a turn.
	const turnTakes = 20 * time.Millisecond
	behind, before, seconds := w.target.Behind, w.before, time.Since(w.read).Seconds()
	w.read = time.Now()
	servers, err := twemproxy.Read(ctx, behind.Stats, behind.Pool)
	if err == nil && sleepUntil(ctx, time.Now().Add(turnTakes)) {
		servers, err = twemproxy.Read(ctx, behind.Stats, behind.Pool)
	}
	if w.before = servers; err != nil {
		proxy.Degradations = append(proxy.Degradations, snapshot.Degradation{Effect: escape.Text(behind.Stats + " " + err.Error()), Fix: "check --proxy-stats"})
	}
	total := model.IndirectUsage()
	_, members := w.roster.Members()
	for _, member := range members {
		now, listed := servers[member.StatsName]
		reading := model.Poll{Time: w.read, Interval: proxyPollEvery, Indirect: true, Blind: "only the proxy's statistics show it"}
		if then, known := before[member.StatsName]; listed && known && now.Requests >= then.Requests {
			u := model.IndirectUsage()
			u.Seconds, u.Ops, u.NetIn, u.NetOut = seconds, now.Requests-then.Requests, now.RequestBytes-then.RequestBytes, now.ResponseBytes-then.ResponseBytes
			reading.Usage = u
			total.Seconds, total.Ops, total.NetIn, total.NetOut = seconds, total.Ops+u.Ops, total.NetIn+u.NetIn, total.NetOut+u.NetOut
		}
		const lost = "Only the proxy's statistics give its load"
		if problem := w.unreached.cover(member.Addr, listed && now.Connections > 0); problem != "" {
			reading.Degradations = []snapshot.Degradation{{Effect: lost, Fix: problem}}
		} else if member.Unaddressed && listed {
			reading.Degradations = []snapshot.Degradation{{Effect: lost, Fix: "give the address of its alias with --backends ALIAS=HOST:PORT"}}
		} else {
			continue
		}
		w.model.AddPoll(member.Addr, reading)
	}
	if w.input.ledger == nil {
		proxy.Usage = total
	}
}

// probe is for the keys that are not known to be on any back end.
func (w *proxyWatcher) probe(ctx context.Context) {
	now := time.Now()
	for _, key := range w.model.KeysToProbe(w.target.Addr, now, keysPerProbe, false) {
		name, facts := string(key.Raw), model.UnknownKeyInfo(now)
		// The back ends get a round to claim it, since to any other capture a probe through the proxy looks like a client's command.
		if w.places != nil && w.places.Want(name) {
			continue
		}
		keyType, err := w.client.Type(ctx, name).Result()
		if err != nil || key.DB != 0 {
			continue
		}
		if facts.Type = snapshot.OptionalString(escape.Text(keyType)); keyType != "none" {
			facts.TTL = max(figure(w.client.Do(ctx, "PTTL", name)), snapshot.NoExpiry)
		}
		// twemproxy hangs up at XLEN.
		if command, simple := lengthCommands[facts.Type]; simple && facts.Type != "stream" {
			facts.Length = figure(w.client.Do(ctx, command, name))
		}
		w.model.AddKeyInfo(key, facts)
	}
}

// claimKeys asks a back end whether it has the proxy's leading keys.
func (w *nodeWatcher) claimKeys(ctx context.Context, server *info.Info) {
	const share = 0.05
	if w.places == nil || server.IsReplica || !w.claiming.Due(w.link.Budget) {
		return
	}
	var questions []link.Question
	for _, name := range w.places.Wanted() {
		questions = append(questions, link.Question{Feature: link.Type, Cmd: redis.NewCmd(ctx, "TYPE", name), Answer: func(cmd *redis.Cmd) {
			keyType, _ := cmd.Text()
			if w.link.CountLookup(keyType != "none"); w.places.Claim(name, w.link.Addr, keyType != "none") {
				w.model.MovePassiveKey(snapshot.Key{Raw: snapshot.RawName(name), Node: w.target.Addr}, w.link.Addr)
			}
		}})
	}
	if len(questions) > 0 {
		w.claiming.Run(w.link.Budget, share, clock.Tick, func() {
			if w.link.Enter(ctx, server, 0) {
				w.link.Ask(ctx, questions)
			}
		})
	}
}
