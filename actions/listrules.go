package actions

import (
	"context"
	"errors"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Rules lists the rules that are in force, whoever made them.
func (o *Operator) Rules(ctx context.Context) ([]snapshot.ActiveRule, error) {
	conn, err := o.connect(ctx, max(o.Target.DB, 0))
	if err != nil {
		return nil, err
	}
	defer conn.close()
	if conn.isProxy() {
		return nil, errors.New(o.Target.Addr + " is a proxy, behind which there can be no rules")
	}
	hashes := ruleHashes{conn, o.Prefix}
	book, err := hashes.readAll(ctx, o.Target.DB)
	if err != nil {
		return nil, err
	}
	inForce := book.InForce(conn.now(ctx).UnixMilli())

	var answers []*tapline.Line
	instances, pollErr := hashes.countSubscribers(ctx, nil)
	switch {
	case instances == 0 || len(inForce) == 0:
	case o.ReadOnly:
		// A status poll is a PUBLISH.
		pollErr = ErrReadOnly
	default:
		answers, pollErr = statuspoll.Run(ctx, conn.anyLiveNode(ctx).client, o.Prefix, instances)
	}
	listed := []snapshot.ActiveRule{}
	for _, rules := range inForce {
		active := snapshot.NewActiveRule(rules, conn.topology.PrimaryOf, time.Now(), conn.anyLiveNode(ctx).clockOffset)
		if pollErr == nil && rules[0].Kind != rule.Kept {
			active.Following = snapshot.Number(statuspoll.Following(answers, rules[0].Rev))
			active.Instances = snapshot.Number(instances)
		}
		listed = append(listed, active)
	}
	return listed, nil
}
