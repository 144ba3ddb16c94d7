package actions

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// guardPermissions refuses the plan if an ACL denies any of its commands, so that a change does not fail halfway.
func guardPermissions(ctx context.Context, plan *planBuilder, conn *clusterConn, commands []command) {
	byNode := map[*node][]command{}
	for _, c := range commands {
		if c.node.err == nil {
			byNode[c.node] = append(byNode[c.node], c)
		}
	}
	for n, commands := range byNode {
		err := dryRunACL(ctx, conn, n, commands)
		if err == nil {
			continue
		}
		if err := plan.refuseIfDenied(err); err != nil {
			plan.addGuard(Warning, "missing-permission", "", "The permissions could not be checked: %v.", err)
		}
		return
	}
}

// dryRunACL queues the commands in a transaction that it never runs. The server checks each against the ACL as it is queued.
// Unlike ACL DRYRUN, this works on every version and needs no admin permission.
func dryRunACL(ctx context.Context, conn *clusterConn, n *node, commands []command) error {
	// On a second connection, which has not seen MULTI, the commands would run.
	tx := conn.singleConnection(n)
	defer tx.client.Close()
	if err := tx.doAll(ctx, redis.NewCmd(ctx, "MULTI")); err != nil {
		return err
	}
	for batch := range slices.Chunk(commands, batchSize) {
		var cmds []redis.Cmder
		for _, c := range batch {
			cmds = append(cmds, redis.NewCmd(ctx, c.args...))
		}
		if err := tx.do(ctx, cmds...); err != nil {
			return err
		}
		for _, cmd := range cmds {
			err := tx.errorReplyOf(cmd)
			if _, denied := deniedCommand(err); denied {
				return err
			}
		}
	}
	return nil
}
