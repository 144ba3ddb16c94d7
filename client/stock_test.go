package client

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func TestQueuedTakesSellTheStockExactlyOnce(t *testing.T) {
	t.Parallel()
	const callers, rounds, stock = 500, 4, 3001
	for _, isSplit := range []bool{false, true} {
		servers := testserver.StartCluster(t, 3, 0)
		ctx, a := t.Context(), attach(t, plainCluster(t, servers), Options{})
		boots := a.heat.Stock("boots")
		check(t, boots.PutBack(ctx, stock))
		if isSplit {
			a.split("boots")
		}
		obey(t, a, mergeRule("boots", rule.MaxWindow), a)
		var sold atomic.Int64
		scripts := calls("evalsha", func() {
			check(t, errors.Join(together(callers, rounds, func(caller int) error {
				amount := int64(1 + caller%3)
				err := boots.Take(ctx, amount)
				if err == nil {
					sold.Add(amount)
				} else if errors.Is(err, ErrSoldOut) {
					return nil
				}
				return err
			})...))
		}, servers...)
		// The callers want 4,000 in all, and there are takes of one among the last.
		if left, err := boots.Left(ctx); sold.Load() != stock || left != 0 || err != nil {
			t.Errorf("split %v: %d were sold, and %d are left: %v", isSplit, sold.Load(), left, err)
		}
		if total := scripts[0] + scripts[1] + scripts[2]; !isSplit && total > callers*rounds/50 {
			t.Errorf("%d takes ran %d scripts", callers*rounds, total)
		}
	}
}

func TestQueuedTakesAreServedInOrder(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	ctx, a := t.Context(), attach(t, plain(s), Options{})
	for _, c := range []struct {
		stock         string
		amounts       []int64
		want, wantEnd string
	}{
		{"10", []int64{4, 7, 5, 2, 1}, "[true false true false true]", "0"},
		{"-3", []int64{1}, "[false]", "-3"},
		{"9223372036854775807", []int64{split.MaxAmount - 1, 1}, "[true true]", "9218868437227405311"},
	} {
		s.Do("SET boots %s", c.stock)
		served, _, err := newNumber(a.heat, "boots").TakeInOrder(ctx, c.amounts)
		if got, end := fmt.Sprint(served), s.Do("GET boots"); got != c.want || end != c.wantEnd || err != nil {
			t.Errorf("of %s, %v gave %s and left %s: %v", c.stock, c.amounts, got, end, err)
		}
	}
	s.Do("SET boots many")
	obey(t, s.Admin, mergeRule("boots", time.Millisecond), a)
	wantError(t, a.heat.Stock("boots").Take(ctx, 1), "not an integer")
}

// BenchmarkQueuedTakes has 500 goroutines take from one stock, in turns without and with a merge rule.
func BenchmarkQueuedTakes(b *testing.B) {
	const callers, times = 500, 100
	s := testserver.Start(b)
	a := attach(b, plain(s), Options{})
	obey(b, a, mergeRule("queued", 2*time.Millisecond), a)
	run := func(key string) (seconds, commands float64) {
		s.Do("SET %s %d", key, callers*times+1)
		began, before, stock := time.Now(), s.Info().Commands, a.heat.Stock(key)
		check(b, errors.Join(together(callers, times, func(int) error { return stock.Take(b.Context(), 1) })...))
		seconds, commands = time.Since(began).Seconds(), float64(s.Info().Commands-before)
		if left := s.Do("GET %s", key); left != "1" {
			b.Fatalf("%s are left of %s, want 1", left, key)
		}
		return seconds, commands
	}
	var plainSeconds, plainCommands, queuedSeconds, queuedCommands float64
	for b.Loop() {
		seconds, commands := run("plain")
		plainSeconds += seconds
		plainCommands += commands
		seconds, commands = run("queued")
		queuedSeconds += seconds
		queuedCommands += commands
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(plainCommands/queuedCommands, "times-fewer-commands")
	b.ReportMetric(plainSeconds/queuedSeconds, "times-the-throughput")
}
