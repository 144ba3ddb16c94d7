//go:build java

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/client"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

func TestJavaExampleCountsAndFollowsCacheRules(t *testing.T) {
	const key, stale = "商品:1", 30 * time.Second
	classes := t.TempDir()
	classPath := classes + ":" + cmp.Or(os.Getenv("CAFFEINE_JAR"), "/usr/share/java/caffeine.jar")
	compile := exec.Command("javac", "-encoding", "UTF-8", "-d", classes,
		"-cp", classPath, "../../docs/examples/Keyheat.java", "testdata/Shop.java")
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s := testserver.Start(t)
	s.Do("SET %s first", key)
	path, url := tapSocket(t)
	keyheat := testtool.Follow(t, s.Addr, "--tap", url, "--sources", "tap")
	shop := testtool.Start(t, exec.Command("java", "-cp", classPath, "Shop", fmt.Sprint(s.Port), path))
	wantContains(t, shop.Line(), "first")
	keyheat.Until("its key is hot", fromTap(key))

	r := testrule.New(rule.Cache, key, stale)
	testrule.Store(t, s.Admin, r)
	writer := attached(t, s.Client(), client.Options{Tap: url})
	keyheat.Until("both have the rule by their polls, and the key is served locally", func(s *snapshot.Snapshot) bool {
		lacks := func(instance snapshot.Instance) bool { return !slices.Contains(instance.Rules, r.Rev) }
		return len(s.Tap.Instances) == 2 && !slices.ContainsFunc(s.Tap.Instances, lacks) && s.Tap.BadLines == 0 &&
			row(s, key).Ops == 0 && row(s, key).Local > 500 && s.Nodes[0].Ops < 20
	})

	// Each library is told of the other's writes, long before its cached value would expire.
	began := time.Now()
	writer.Set(t.Context(), key, "please-write", 0)
	writer.Get(t.Context(), key)
	wantContains(t, shop.Line()+shop.Line(), "please-writewritten-by-java")
	testserver.Eventually(t, "Go sees Java's write", func() bool { return writer.Get(t.Context(), key).Val() == "written-by-java" })
	if time.Since(began) > stale/2 {
		t.Error("the writes were seen only by expiry")
	}
	testrule.Announce(t, s.Admin, testrule.Withdrawal(r))
	keyheat.Until("the key is hot again", fromTap(key))
}
