package actions

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/client"
)

const (
	writerVariable = "KEYHEAT_TEST_WRITER"

	processes, workers, mostTaken = 3, 2, 10
	// There is always just enough stock under the key "enough" for all workers, and seldom enough under "scarce".
	enough, scarce = processes * workers * mostTaken, 2 * mostTaken
)

func TestMain(m *testing.M) {
	var (
		addr string
		seed uint64
	)
	if _, err := fmt.Sscan(os.Getenv(writerVariable), &addr, &seed); err != nil {
		os.Exit(m.Run())
	}
	if err := runWriter(addr, seed); err != nil {
		fmt.Fprintln(os.Stderr, "a writer failed:", err)
		os.Exit(1)
	}
}

// runWriter is an application. When its input ends, it prints what it has added to the counter, and how much it has sold.
func runWriter(addr string, seed uint64) error {
	ctx, rdb := context.Background(), redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
	heat, err := client.Attach(rdb, client.Options{})
	if err != nil {
		return err
	}
	var (
		ended       atomic.Bool
		added, sold atomic.Int64
		working     sync.WaitGroup
	)
	errs := make([]error, workers)
	for worker := range errs {
		working.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for ; !ended.Load() && errs[worker] == nil; time.Sleep(4 * time.Millisecond) {
				delta, amount := random.Int64N(100)-30, 1+random.Int64N(mostTaken)
				added.Add(delta)
				sold.Add(amount)
				errs[worker] = errors.Join(heat.Counter("counter").Add(ctx, delta), heat.Stock("plenty").Take(ctx, amount),
					borrow(ctx, rdb, heat, "enough", enough, amount), borrow(ctx, rdb, heat, "scarce", scarce, amount))
			}
		})
	}
	fmt.Println("writing")
	_, _ = io.Copy(io.Discard, os.Stdin)
	ended.Store(true)
	working.Wait()
	fmt.Println(added.Load(), sold.Load())
	return errors.Join(errs...)
}

// borrow takes stock and puts it back. A plain key counts how much all the processes hold meanwhile.
func borrow(ctx context.Context, rdb redis.Cmdable, heat *client.Heat, key string, all, amount int64) error {
	if err := heat.Stock(key).Take(ctx, amount); errors.Is(err, client.ErrSoldOut) && all < enough {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	if held := rdb.IncrBy(ctx, "held:"+key, amount).Val(); held > all {
		return fmt.Errorf("%d of %s are sold, out of %d", held, key, all)
	}
	return errors.Join(rdb.DecrBy(ctx, "held:"+key, amount).Err(), heat.Stock(key).PutBack(ctx, amount))
}

func (r *rig) startWriter(seed int) (stop func() (added, sold int64)) {
	process := exec.CommandContext(r.t.Context(), os.Args[0])
	process.Env = append(os.Environ(), fmt.Sprint(writerVariable, "=", r.servers[0].Addr, " ", seed))
	process.Stderr = os.Stderr
	input, _ := process.StdinPipe()
	pipe, _ := process.StdoutPipe()
	r.check(process.Start())
	output := bufio.NewReader(pipe)
	_, err := output.ReadString('\n')
	r.check(err)
	return func() (added, sold int64) {
		_ = input.Close()
		_, err := fmt.Fscan(output, &added, &sold)
		r.check(errors.Join(err, process.Wait()))
		return added, sold
	}
}

func TestNothingIsLostDoubledOrOversoldWhereverKeyheatIsKilled(t *testing.T) {
	const plenty = 1_000_000_000
	s := behindFaultProxy(onCluster(t, 3, 0))
	values := map[string]int64{"counter": -7, "plenty": plenty, "enough": enough, "scarce": scarce}
	for key, value := range values {
		s.check(s.rdb.Set(t.Context(), key, value, 0).Err())
	}
	var stops []func() (added, sold int64)
	for seed := range processes {
		stops = append(stops, s.startWriter(seed))
	}

	random := rand.New(rand.NewPCG(1, 0))
	cases := 0
	for _, key := range []string{"counter", "plenty", "enough", "scarce"} {
		for _, f := range []fault{killedBefore, killedAfter} {
			for _, isSplit := range []bool{false, true} {
				for _, request := range []Request{ask(Split, key, "count=2"), undo} {
					for step, injected := 1, isSplit || request.Action == Split; injected; step, cases = step+1, cases+1 {
						t.Logf("%s step %d of %s %s, split before: %v", f, step, request.Action, key, isSplit)
						s.Journal.Dir = t.TempDir()
						if isSplit {
							s.force(ask(Split, key, "count=2"))
						}
						injected = s.applyWithFault(request, f, step)
						s.undoAll(random.IntN(2) == 0)
						if parts := s.parts(key); len(parts) > 0 {
							t.Fatalf("%q are left", parts)
						}
					}
				}
			}
		}
	}

	for _, stop := range stops {
		added, sold := stop()
		values["counter"] += added
		values["plenty"] -= sold
	}
	for key, want := range values {
		if got, err := s.rdb.Get(t.Context(), key).Int64(); got != want {
			t.Errorf("%s is %d, %v; want %d", key, got, err, want)
		}
	}
	if keys := s.contents(); len(keys) != len(values)+2 || cases < 40 || values["plenty"] > plenty-1000 {
		t.Errorf("%d cases and %d sales leave %v", cases, plenty-values["plenty"], keys)
	}
	t.Logf("%d cases, with %d sold", cases, plenty-values["plenty"])
}

// undoAll finishes an interrupted change if told to, and then undoes every change in the journal.
func (s *faultProxy) undoAll(finish bool) {
	s.t.Helper()
	if unfinished, _ := s.Unfinished(s.t.Context()); unfinished != nil && finish {
		s.force(Request{Action: Finish})
	}
	for {
		entries, _, err := s.Journal.Entries()
		s.check(err)
		if !slices.ContainsFunc(entries, func(e *journal.Entry) bool { return e.Undoable(time.Now()) }) {
			return
		}
		s.force(undo)
	}
}
