package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// Systems grow into the remedies in stages, by their total load.
const (
	replicaStage = 100_000
	splitStage   = 1_000_000
)

// splitting stands beside the kinds of rule, though it needs no followers.
const splitting rule.Kind = "split"

// remedy is one for a hot key. rule is empty if keyheat has no action for it.
type remedy struct {
	rule       rule.Kind
	text, cost string
	// suits is nil if it always does.
	suits func(hotKey) bool
}

var (
	cacheRemedy = remedy{rule.Cache, "Cache it in each application process.",
		"Reads may be 1 to 5 s old. Keep that under a third of the key's own TTL.", hotKey.mayBeCopied}
	copiesRemedy = remedy{rule.Copies, "Spread its reads over replica keys on other nodes.",
		"Its memory and its writes again for each copy, and reads a few seconds old.", func(k hotKey) bool {
			return k.mayBeCopied() && k.snapshot.Topology == "cluster" &&
				slices.ContainsFunc(k.snapshot.Nodes, func(n Node) bool { return n.Up && n.Role == Primary && n.Addr != k.Node })
		}}
	replicaRemedy = remedy{rule.ReplicaReads, "Read it from its node's replicas.",
		"Reads trail the writes by the replication lag.", func(k hotKey) bool { return k.mostlyRead() && k.hasReplica() }}
	addReplicaRemedy = remedy{"", "Give its node a replica, and read from that.",
		"Another server, a full copy of the node's data, and replication lag.", func(k hotKey) bool {
			return k.mostlyRead() && !k.hasReplica() && k.node.Role == Primary && k.snapshot.totalOps() >= replicaStage
		}}
	twoLevelRemedy = remedy{"", "Split the top keys, and put a two-level cache (local, then Redis) before all reads.",
		"A deploy, such as to the library's Loader, and an invalidation with each write.", func(k hotKey) bool { return k.snapshot.totalOps() >= splitStage }}
	limitRemedy = remedy{rule.Limit, "As a last resort, limit its reads, with a degraded answer for the excess.",
		"Some callers get less. The application must opt in.", hotKey.mostlyRead}
	mergeRemedy = remedy{rule.Merge, "Merge the increments of a few milliseconds into one.", "That much latency.", hotKey.incremented}
	batchRemedy = remedy{"", "Gather its writes in the application, and send the result of each few milliseconds.", "A deploy, and that much latency.",
		func(k hotKey) bool { return !k.mostlyRead() && !k.incremented() && !k.typed() }}
	splitRemedy = remedy{splitting, "Split it into parts on several nodes.",
		"Reads add up the parts. All of its callers must use the library's Counter or Stock.", func(k hotKey) bool { return !k.isCollection() }}
	shardRemedy = remedy{splitting, "Split it by member hash, into parts on several nodes.",
		"A deploy, to the library's Set or Hash. Its writers must stop while it is copied.", hotKey.isCollection}
)

// remedies has those of each kind of hot key, the best first.
var remedies = map[Kind][]remedy{
	ReadHot:  {cacheRemedy, copiesRemedy, replicaRemedy, addReplicaRemedy, mergeRemedy, batchRemedy, twoLevelRemedy, limitRemedy},
	WriteHot: {mergeRemedy, batchRemedy, splitRemedy, shardRemedy},
	BigAndHot: {
		{splitting, "Make it smaller first: split it by member hash or time slice, or read only the part that is needed.",
			"A deploy, such as to the library's Set or Hash. Sorting and transactions across the parts must be rewritten.", nil},
		cacheRemedy, replicaRemedy, addReplicaRemedy, mergeRemedy, limitRemedy},
	MissingKey: {
		{rule.Cache, "Cache its absence in each application process.", "Once it is written, it may be seen 1 to 5 s late.", hotKey.mostlyRead},
		{"", "Let one caller load it while the others wait (single flight), and store a marker if there is nothing to load.", "A deploy, such as to the library's Loader.", nil},
		limitRemedy},
}

func (k hotKey) mostlyRead() bool  { return !k.leansToWrites && !(k.WriteFraction >= WriteHeavy) }
func (k hotKey) mayBeCopied() bool { return k.mostlyRead() && !(k.Size > BigKey) }

func (k hotKey) typed() bool        { return k.TypedFraction >= 0.5 }
func (k hotKey) isCollection() bool { return k.Type == "set" || k.Type == "hash" }

func (k hotKey) maySplit() bool {
	if k.snapshot.Topology == Proxy {
		return false
	} else if k.isCollection() {
		return k.Size >= heavyBytes && k.WriteFraction == 0 && k.TTLMs == NoExpiry
	}
	return k.typed() && len(k.UntypedCallers) == 0 && k.snapshot.Topology == "cluster" && !(k.TTLMs >= 0) && !strings.HasPrefix(string(k.node.Policy), "allkeys")
}

// Increments lists the commands that a merge rule applies to.
var Increments = []string{"INCR", "INCRBY", "DECR", "DECRBY", "HINCRBY"}

// incremented goes by the key's type where its commands are not known.
func (k hotKey) incremented() bool {
	if k.typed() {
		return k.IsCounter()
	}
	var share Number
	for _, command := range k.Commands {
		if slices.Contains(Increments, strings.ToUpper(command.Name)) {
			share += command.Share
		}
	}
	return share >= WriteHeavy || len(k.Commands) == 0 && k.leansToWrites && (k.Type == "hash" || k.Type == "string" && k.Size <= 20)
}

func (k hotKey) hasReplica() bool {
	return slices.ContainsFunc(k.snapshot.Nodes, func(n Node) bool {
		return n.Replication != nil && n.Replication.LinkUp && string(n.Replication.Primary) == k.Node
	})
}

func (s *Snapshot) totalOps() (total Number) {
	for i := range s.Nodes {
		if s.Nodes[i].Role != Proxy || len(s.Nodes) == 1 {
			total += s.Nodes[i].Ops.Or(0)
		}
	}
	return total
}

// advise puts what needs no deploy first, if keyheat has nothing to offer.
func (k hotKey) advise(kind Kind) (advice []Advice, notes []string) {
	noRule, offers := k.whyNoRule(), false
	for _, r := range remedies[kind] {
		inForce := slices.ContainsFunc(k.snapshot.Rules, func(m RuleStatus) bool { return m.Kind == r.rule && m.SameKey(k.Key) })
		// A remedy that is in force leaves no call for stopgaps.
		if offers = offers || inForce; inForce || r.suits != nil && !r.suits(k) {
			continue
		}
		a := Advice{Text: r.text, Cost: r.cost}
		if r.rule == splitting && k.maySplit() {
			// A collection's parts relieve nothing before a deploy.
			a.Action, offers = OptionalString(r.rule), offers || kind != BigAndHot
		} else if r.rule != "" && r.rule != splitting && noRule == "" {
			a.Action, offers = OptionalString(r.rule), true
		}
		advice = append(advice, a)
	}
	if noRule != "" && !k.typed() {
		notes = append(notes, "No rule can help: "+noRule+".")
	}
	if !offers {
		stopgaps := k.throttle()
		if k.Slot != nil {
			stopgaps = append(stopgaps, k.snapshot.moveNeighbours(k.node, *k.Slot)...)
		}
		// Making a big key smaller comes before all else.
		first := 0
		if kind == BigAndHot {
			first = 1
		}
		advice = slices.Insert(advice, first, stopgaps...)
	}
	notes = append(notes, "More nodes will not help: a key lives on one node.")
	if kind != WriteHot {
		notes = append(notes, stageText(k.snapshot.totalOps()))
	}
	return advice, notes
}

func (k hotKey) whyNoRule() string {
	switch scripted := k.ScriptFraction >= 0.5 && !k.IsCounter(); {
	case k.Truncated:
		return "its name is too long for one"
	case k.snapshot.Input != nil && k.snapshot.Input.Offline:
		return "no server is being watched"
	case k.snapshot.Topology == Proxy:
		return "applications behind a proxy cannot hear of one"
	case scripted && len(k.Scripts) > 0:
		return "the script " + Key{Text: k.Scripts[0].Name}.Short(60) + " drives it, and scripts follow no rule"
	case scripted:
		return "a script drives it, and scripts follow no rule"
	case k.snapshot.Subscribers == 0:
		return "no application follows keyheat's rules"
	case !k.snapshot.Subscribers.Known():
		return "no application is known to follow keyheat's rules"
	}
	return ""
}

func (k hotKey) throttle() []Advice {
	callers := k.Instances
	if len(callers) == 0 {
		callers = k.Callers
	}
	return throttle(callers)
}

func throttle(callers []NamedShare) []Advice {
	a := Advice{Text: "Throttle its callers. The sample source or the tap would name them.", Cost: "Their requests are slowed or refused. It needs no deploy."}
	if len(callers) > 0 {
		a.Text = "Throttle its callers: " + partsText(callers) + "."
	}
	return []Advice{a}
}

func stageText(total Number) string {
	stage := "a local cache and sound TTLs are usually enough"
	switch {
	case total >= splitStage:
		stage = "plan to split the top keys, and to use a two-level cache throughout"
	case total >= replicaStage:
		stage = "plan for replica reads, as well as a local cache and sound TTLs"
	}
	return fmt.Sprintf("At %s ops/s in all, %s.", units.Count(total), stage)
}
