package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/lfu"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/sample"
)

// NodeReport is what works on one node.
type NodeReport struct {
	Addr   string                  `json:"addr"`
	Role   snapshot.Role           `json:"role"`
	Server snapshot.OptionalString `json:"server"`
	// SeesKeys is set if a source on the server gives keys' rates.
	SeesKeys bool    `json:"sees_keys"`
	Checks   []Check `json:"checks"`
}

// Health is a check's outcome.
type Health string

const (
	Works Health = "ok"
	// Denied needs a permission, Off a setting or a flag, and Absent another version.
	Denied Health = "denied"
	Off    Health = "off"
	Absent Health = "absent"
	Failed Health = "failed"
)

// Check is one thing that keyheat uses.
type Check struct {
	Name   string `json:"name"`
	Health Health `json:"state"`
	// Text says what is lost, and how to mend that.
	Text string `json:"text,omitempty"`
	// ACL is the rule that would mend it, if one would.
	ACL string `json:"acl,omitempty"`
}

// Doctor tries on each node what watching would send there, and no more.
func Doctor(ctx context.Context, t *target.Target, options Options) ([]NodeReport, error) {
	const atOnce = 16
	m := model.New(model.Config{Start: time.Now()})
	attempt, cancel := context.WithTimeout(ctx, firstAnswerWithin)
	defer cancel()
	roster, err := topology.Discover(attempt, t)
	if err != nil {
		return nil, err
	}
	f := &fleet{target: t, model: m, options: options, roster: roster}
	checkups := map[string]*NodeReport{}
	// Outside a cluster, each node's answer may name more of them.
	for {
		var running sync.WaitGroup
		_, members := roster.Members()
		more, turns := false, make(chan struct{}, atOnce)
		for _, member := range members {
			if checkups[member.Addr] != nil {
				continue
			}
			c := &NodeReport{Addr: member.Addr, Role: role(member.Replica)}
			if checkups[member.Addr], more = c, true; member.Proxy || member.Unaddressed {
				c.describeIndirect(member)
				continue
			}
			turns <- struct{}{}
			running.Go(func() {
				defer func() { <-turns }()
				f.examine(ctx, c)
			})
		}
		if running.Wait(); !more {
			break
		}
	}
	var all []NodeReport
	_, members := roster.Members()
	for _, member := range members {
		all = append(all, *checkups[member.Addr])
	}
	slices.SortFunc(all, func(a, b NodeReport) int { return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Addr, b.Addr)) })
	return all, ctx.Err()
}

func (c *NodeReport) describeIndirect(member topology.Member) {
	text := "twemproxy gives only its alias: add --backends " + member.Addr + "=HOST:PORT"
	if member.Proxy {
		c.Role, text = snapshot.Proxy, "it is a proxy: --backends or --proxy-stats names its servers, and --sources capture or --log shows its clients"
	}
	c.Checks = []Check{{Name: "statistics", Health: Absent, Text: text}}
}

// examiner checks one node.
type examiner struct {
	*nodeWatcher
	*NodeReport
	server *info.Info
}

func (f *fleet) examine(ctx context.Context, c *NodeReport) {
	e := examiner{nodeWatcher: f.newWatcher(c.Addr), NodeReport: c}
	defer e.close()
	defer context.AfterFunc(ctx, e.interrupt)()
	reading, load, err := e.stats.poll(ctx)
	if err != nil {
		e.add("statistics", Failed, f.target.Explain(c.Addr, err).Text)
		return
	}
	f.roster.ObserveInfo(c.Addr, load.Server, reading.Time)
	e.server, c.Role, c.Server, load.Attention = load.Server, reading.Role, snapshot.OptionalString(reading.Server), 1
	e.add("statistics", Works, "")
	e.chooseSources(&reading, load)

	e.checkSample(ctx)
	e.checkHotkeys(ctx)
	e.checkLFU(ctx, reading)
	e.checkEvidence(ctx)
}

func (e *examiner) add(name string, health Health, text string) {
	e.Checks = append(e.Checks, Check{Name: name, Health: health, Text: text})
}

// addDenials lists the features that were refused since before, and reports whether there were any.
func (e *examiner) addDenials(name string, before []link.Feature) (some bool) {
	for _, f := range e.link.DeniedFeatures() {
		if limit, _ := e.link.Denied(f); !slices.Contains(before, f) {
			e.Checks, some = append(e.Checks, Check{name, Denied, limit.Effect + ": " + e.leastRule(limit.Fix), e.leastRule(f.ACL)}), true
		}
	}
	return some
}

// leastRule asks only to read keys, where the server can tell that from writing them.
func (e *examiner) leastRule(rule string) string {
	if !e.server.Version.AtLeast(7, 0) {
		return rule
	}
	return strings.ReplaceAll(rule, " ~", " %R~")
}

func (e *examiner) checkSample(ctx context.Context) {
	const name = "sample"
	switch {
	case e.options.NoMonitor != "":
		e.add(name, Off, "MONITOR is forbidden by "+e.options.NoMonitor)
		return
	case e.sampler == nil:
		e.add(name, Off, "--sources does not list it, so MONITOR was not sent")
		return
	}
	before := e.link.DeniedFeatures()
	if _, wanted := e.sampler.Due(time.Now()); wanted {
		e.sampler.Burst(ctx)
	}
	if e.server.IsReplica {
		e.link.Try(ctx, sample.ConfigFeature, redis.NewCmd(ctx, "CONFIG", "GET", "maxmemory"))
	}
	trouble := e.sampler.Status(time.Now())
	if e.SeesKeys = trouble == ""; e.SeesKeys {
		e.add(name, Works, "")
	}
	if e.addDenials(name, before); trouble != "" && e.link.Allowed(sample.MonitorFeature) {
		// Without a guard it was not tried, so it may be lacking too.
		e.Checks = append(e.Checks, Check{Name: name, Health: Failed, Text: trouble})
		if len(e.link.DeniedFeatures()) > len(before) {
			e.Checks[len(e.Checks)-1].ACL = sample.MonitorFeature.ACL
		}
	}
}

func (e *examiner) checkHotkeys(ctx context.Context) {
	const name = "hotkeys"
	if e.collector == nil {
		e.add(name, Off, "--sources does not list it")
		return
	}
	before := e.link.DeniedFeatures()
	if e.collector.Begin(ctx) {
		e.collector.End(context.WithoutCancel(ctx))
	}
	switch status := e.collector.Status(); {
	case e.addDenials(name, before):
	case status.Absent:
		e.add(name, Absent, status.Trouble)
	case status.Trouble != "":
		e.add(name, Off, status.Trouble)
	default:
		e.add(name, Works, "")
		e.SeesKeys = true
	}
}

// anyKey need not exist. A node checks permissions before it redirects.
const anyKey = "keyheat-doctor"

// trial is a harmless use of a feature.
type trial struct {
	feature link.Feature
	cmd     *redis.Cmd
}

// try reports whether the node permits them all. If so, the caller adds the check.
func (e *examiner) try(ctx context.Context, name string, trials ...trial) bool {
	before := e.link.DeniedFeatures()
	for _, t := range trials {
		if err := e.link.Do(ctx, t.cmd); err != nil {
			e.add(name, Failed, e.target.ExplainLoss(e.Addr, err).Text)
			return false
		} else if !errors.Is(t.cmd.Err(), redis.Nil) {
			e.link.Note(t.feature, t.cmd.Err())
		}
	}
	return !e.addDenials(name, before)
}

func (e *examiner) check(ctx context.Context, name string, trials ...trial) {
	if e.try(ctx, name, trials...) {
		e.add(name, Works, "")
	}
}

func (e *examiner) checkLFU(ctx context.Context, reading model.Poll) {
	const name = "lfu"
	switch {
	case !e.options.uses(snapshot.LFU):
		e.add(name, Off, "--sources does not list it")
	case !e.server.HasLFU():
		command, cost := reading.LFUSwitch()
		e.add(name, Off, fmt.Sprintf("its policy is %s; %s would switch it. %s", reading.Policy, command, strings.TrimSuffix(cost, ".")))
	default:
		e.check(ctx, name, trial{lfu.CounterFeature, redis.NewCmd(ctx, "OBJECT", "FREQ", anyKey)}, trial{lfu.ScanFeature, redis.NewCmd(ctx, "SCAN", 0, "COUNT", 1)})
	}
}

func (e *examiner) checkEvidence(ctx context.Context) {
	probes := []trial{
		{link.Type, redis.NewCmd(ctx, "TYPE", anyKey)}, {ttlFeature, redis.NewCmd(ctx, "PTTL", anyKey)},
		{memoryFeature, redis.NewCmd(ctx, "MEMORY", "USAGE", anyKey)}, {link.Select, redis.NewCmd(ctx, "SELECT", 0)},
	}
	if e.server.Mode == info.Cluster {
		probes[len(probes)-1] = trial{link.ReadOnly, redis.NewCmd(ctx, "READONLY")}
		e.check(ctx, "topology", trial{clusterFeature, redis.NewCmd(ctx, "CLUSTER", "NODES")})
	}
	for _, keyType := range slices.Sorted(maps.Keys(lengthCommands)) {
		probes = append(probes, trial{lengthFeature(keyType), redis.NewCmd(ctx, lengthCommands[keyType], anyKey)})
	}
	e.check(ctx, "probes", probes...)
	e.check(ctx, "key specs", trial{link.CommandInfo, redis.NewCmd(ctx, "COMMAND", "INFO", "get")})
	if e.check(ctx, "slowlog", trial{slowLogFeature, redis.NewCmd(ctx, "SLOWLOG", "GET", 1)}); hasCommandLog(e.server) {
		e.check(ctx, "commandlog", trial{commandLogFeature, redis.NewCmd(ctx, "COMMANDLOG", "GET", 1, string(snapshot.LargeReply))})
	}
	if e.server.Clients > mostClientsListed {
		e.add("client names", Off, fmt.Sprintf("it has over %d clients, and listing them would stall it", mostClientsListed))
	} else {
		e.check(ctx, "client names", trial{namesFeature, redis.NewCmd(ctx, "CLIENT", "LIST", "TYPE", "master")})
	}
	e.checkSlotStats(ctx)
	prefix := e.options.Tap.Prefix
	home := prefix.HashOf(rule.Cache, 0)
	e.check(ctx, "rules", trial{rulesFeature, redis.NewCmd(ctx, "HGET", home, rule.RevField)}, trial{rulesFeature, redis.NewCmd(ctx, "HSCAN", home, 0, "COUNT", 1)},
		trial{listenersFeature, redis.NewCmd(ctx, "PUBSUB", "NUMSUB", prefix.Control())})
}

func (e *examiner) checkSlotStats(ctx context.Context) {
	const name = "slot stats"
	stats := redis.NewCmd(ctx, "CLUSTER", "SLOT-STATS", "ORDERBY", "key-count", "LIMIT", 1)
	switch {
	case e.server.Mode != info.Cluster:
	case !hasSlotStats(e.server):
		e.add(name, Absent, "it has no CLUSTER SLOT-STATS, which needs Redis 8.2 or Valkey 8")
	case !e.try(ctx, name, trial{slotStatsFeature, stats}):
	case slices.ContainsFunc(slices.Collect(maps.Values(slotFields(stats))), slotStatsOn):
		e.add(name, Works, "")
	case e.server.Valkey:
		e.add(name, Off, "CONFIG SET cluster-slot-stats-enabled yes switches it on")
	default:
		e.add(name, Off, `CONFIG SET cluster-slot-stats-enabled "cpu net" switches it on`)
	}
}
