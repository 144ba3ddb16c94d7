package model

import (
	"fmt"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// ActiveRule is the rules that one change made, while they stand. Its Key is the first of them.
type ActiveRule struct {
	ID   string    `json:"id"`
	Kind rule.Kind `json:"kind"`
	Key
	KeyCount int    `json:"key_count"`
	By       string `json:"by"`
	Terms    string `json:"terms"`
	Copies   []Key  `json:"copies"`

	// Starts and Expires are on this machine's clock.
	Starts  time.Time `json:"starts"`
	Expires time.Time `json:"expires"`

	// Following counts the instances that follow it, of those that listen for rules.
	Following Number `json:"following"`
	Instances Number `json:"instances"`
	// Refresher says how the keeper of its copies is doing, if it has one.
	Refresher       OptionalString `json:"keeper"`
	RefresherFailed bool           `json:"keeper_failed"`

	KeyOpsBefore  Number `json:"key_ops_per_sec_before"`
	NodeOpsBefore Number `json:"node_ops_per_sec_before"`

	Rev int64 `json:"rev"`
}

// NewActiveRule takes the rules of one change, and how far the servers' clock is ahead of now.
func NewActiveRule(rules []*rule.Rule, primaryOf func(key string) string, now time.Time, ahead time.Duration) ActiveRule {
	r, unknown := rules[0], Unknown()
	place := func(name []byte) Key { return newKey(string(name), r.DB, primaryOf(string(name))) }
	local := func(ms int64) time.Time { return time.UnixMilli(ms).Add(-ahead).UTC().Round(time.Millisecond) }
	l := ActiveRule{
		ID: r.ID(), Kind: r.Kind, Key: place(r.Key), KeyCount: len(rules), By: r.Author(), Terms: r.Terms(), Copies: []Key{},
		Starts: local(max(r.StartsMs, r.Rev/1000)), Expires: local(r.ExpiresMs), Rev: r.Rev,
		Following: unknown, Instances: unknown, KeyOpsBefore: unknown, NodeOpsBefore: unknown,
	}
	for _, name := range r.Copies {
		l.Copies = append(l.Copies, place(name))
	}
	state, well := r.RefresherState(now.Add(ahead).UnixMilli())
	l.Refresher, l.RefresherFailed = OptionalString(state), !well
	if r.Before != nil {
		l.KeyOpsBefore, l.NodeOpsBefore = Number(r.Before.KeyOps), Number(r.Before.NodeOps)
	}
	return l
}

// KeysText is the lease's key in at most that many characters, or how many it has.
func (l *ActiveRule) KeysText(most int) string {
	if l.KeyCount > 1 {
		return units.Of(l.KeyCount, "key")
	}
	return l.Short(most)
}

// FollowingText is such as 4/4.
func (l *ActiveRule) FollowingText() string {
	switch {
	case l.Kind == rule.Kept:
		return "-"
	case !l.Following.Known():
		return units.Unknown
	}
	return fmt.Sprintf("%.0f/%.0f", l.Following, l.Instances)
}

// SetRules says which rules stand, the newest first.
func (m *Model) SetRules(leases []ActiveRule) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leases = leases
}

// originalOf returns the key of which this one is a copy, or nil.
func (m *Model) originalOf(key Key) *Key {
	for i := range m.leases {
		if l := &m.leases[i]; l.DB == key.DB && slices.ContainsFunc(l.Copies, func(c Key) bool { return c.Raw == key.Raw }) {
			return &l.Key
		}
	}
	// A copy is still in the window for a while after its rule has ended.
	if name, isCopy := rule.OriginalOf(string(key.Raw)); isCopy {
		original := newKey(name, key.DB, "")
		return &original
	}
	return nil
}
