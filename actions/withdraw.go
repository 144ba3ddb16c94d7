package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Rules lists those that stand, whoever made them.
func (o *Operator) Rules(ctx context.Context) ([]snapshot.ActiveRule, error) {
	s, err := o.open(ctx, max(o.Target.DB, 0))
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.isProxy() {
		return nil, errors.New(o.Target.Addr + " is a proxy, behind which there can be no rules")
	}
	d := &draft{operator: o, site: s}
	book, err := d.readAllRules(ctx)
	if err != nil {
		return nil, err
	}
	standing := book.InForce(d.serverNow(ctx).UnixMilli())

	var answers []*tapline.Line
	listeners, unasked := d.listeners(ctx)
	if listeners > 0 && len(standing) > 0 {
		if unasked = ErrReadOnly; !o.ReadOnly {
			answers, unasked = statuspoll.Run(ctx, s.witness(ctx).client, o.Prefix, listeners)
		}
	}
	leases := []snapshot.ActiveRule{}
	for _, rules := range standing {
		lease := snapshot.NewActiveRule(rules, s.roster.PrimaryOf, time.Now(), s.witness(ctx).ahead)
		if unasked == nil && rules[0].Kind != rule.Kept {
			lease.Following, lease.Instances = snapshot.Number(statuspoll.Following(answers, rules[0].Rev)), snapshot.Number(listeners)
		}
		leases = append(leases, lease)
	}
	return leases, nil
}

// readAllRules reads the target's database, or else every one that holds a key.
func (d *draft) readAllRules(ctx context.Context) (rule.Book, error) {
	if err := d.site.witness(ctx).err; err != nil {
		return nil, err
	}
	databases := []int{d.operator.Target.DB}
	if d.operator.Target.DB < 0 {
		databases = nil
		for _, h := range d.homes(ctx, rule.Cache) {
			databases = append(databases, h.node.info.Databases...)
		}
	}
	if len(d.homes(ctx, rule.Cache)) == 0 {
		return nil, errHomeless
	}
	book := rule.Book{}
	for _, db := range slices.Compact(slices.Sorted(slices.Values(databases))) {
		d.site.use(db)
		for _, h := range slices.Concat(d.homes(ctx, rule.Cache), d.homes(ctx, rule.Kept)) {
			fields := redis.NewMapStringStringCmd(ctx, "HGETALL", h.key)
			if err := h.node.require(ctx, fields); err != nil {
				return nil, err
			}
			for _, text := range fields.Val() {
				book.Read(text)
			}
		}
	}
	return book, nil
}

// withdrawal is the revision that ends a rule. It lasts as long as the rule would have.
func (d *draft) withdrawal(r *rule.Rule) *rule.Rule {
	return &rule.Rule{
		V: rule.Version, Kind: r.Kind, DB: r.DB, Key: r.Key, Rev: r.Rev, ExpiresMs: r.ExpiresMs,
		Withdrawn: true, Change: d.change.ID, By: d.change.Who,
	}
}

func (d *draft) sayWithdrawn(r *rule.Rule) {
	d.say("rule", "%s on %s (%s) is withdrawn", r.Kind, brief(string(r.Key)), r.Terms())
	if r.Kind == rule.Kept {
		d.say("afterwards", "the keeper stops and the copies are deleted, so readers of their names find no key")
	} else {
		d.say("afterwards", "its traffic goes to %s again, so the heat may return", d.site.roster.PrimaryOf(string(r.Key)))
	}
}

func (d *draft) planWithdrawal(ctx context.Context) error {
	if d.Request.Of == Split {
		return d.planFold(ctx, d.Request.Key)
	}
	book, err := d.readAllRules(ctx)
	if refused, ok := errors.AsType[refusal](err); ok && refused.forbids() {
		d.objectToPermission(refused)
		return nil
	} else if err != nil {
		return err
	}
	rules := d.rulesToWithdraw(book, d.serverNow(ctx))
	switch {
	case len(rules) == 0 && d.Request.ID != "":
		return fmt.Errorf("no rule %.40q stands: keyheat rules lists those that do", d.Request.ID)
	case len(rules) == 0:
		// A server that is out of memory may have evicted a rule that applications still follow.
		unlisted := &rule.Rule{Kind: rule.Kind(d.Request.Of), DB: d.Request.DB, Key: []byte(d.Request.Key), ExpiresMs: d.serverNow(ctx).Add(time.Hour).UnixMilli()}
		d.object(Risk, "no-change", "Force it only if the server may have evicted one.", "No %s rule on %s is stored in db %d.", unlisted.Kind, brief(d.Request.Key), unlisted.DB)
		rules = []*rule.Rule{unlisted}
	}
	first := rules[0]
	d.site.use(first.DB)
	d.change.DB = first.DB
	if d.Title = fmt.Sprintf("Withdraw the %s rule on %s", first.Kind, brief(string(first.Key))); len(rules) > 1 {
		d.Title = fmt.Sprintf("Withdraw the %s rules on %s", first.Kind, units.Of(len(rules), "key"))
	} else if first.Rev > 0 {
		d.sayWithdrawn(first)
	}
	if first.Rev > 0 {
		d.say("change", "%s, by %s at %s, in db %d", first.ID(), first.Author(), clock(time.UnixMicro(first.Rev)), first.DB)
	}
	withdrawals := make([]*rule.Rule, len(rules))
	for i, r := range rules {
		withdrawals[i] = d.withdrawal(r)
	}
	d.revise(ctx, book, withdrawals...)
	return nil
}

func (d *draft) rulesToWithdraw(book rule.Book, now time.Time) []*rule.Rule {
	request := &d.Request
	for _, rules := range book.InForce(now.UnixMilli()) {
		if request.ID != "" && rules[0].ID() == request.ID {
			return rules
		}
		for _, r := range rules {
			ofRemedy := Action(r.Kind) == request.Of || r.Kind == rule.Kept && request.Of == Copies
			if ofRemedy && r.DB == request.DB && string(r.Key) == request.Key {
				return []*rule.Rule{r}
			}
		}
	}
	return nil
}
