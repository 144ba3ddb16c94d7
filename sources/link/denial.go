package link

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model/snapshot"
)

// retryDenied is rare enough not to flood the ACL log, and often enough to
// notice a permission that was granted.
const retryDenied = time.Minute

// Feature is a command that keyheat can do without.
type Feature struct {
	Command string
	// Effect is what goes without it.
	Effect string
	// ACL is the rule that grants it.
	ACL string
}

// Degradation describes the feature's loss, given the server's refusal.
func (f Feature) Degradation(refusal error) snapshot.Degradation {
	words, _ := target.Refusal(refusal)
	if strings.HasPrefix(words, "NOPERM") {
		return snapshot.Degradation{Effect: f.Command + " is denied, so " + f.Effect, Fix: "grant " + f.ACL}
	}
	return snapshot.Degradation{Effect: f.Command + " is disabled, so " + f.Effect, Fix: "enable it on the server, and grant " + f.ACL}
}

type denial struct {
	limit snapshot.Degradation
	retry time.Time
}

// Allowed reports whether the feature is worth trying.
func (l *Link) Allowed(f Feature) bool { return !time.Now().Before(l.denials[f].retry) }

// Denied returns the limit if the feature's last use was refused.
func (l *Link) Denied(f Feature) (limit snapshot.Degradation, denied bool) {
	d, denied := l.denials[f]
	return d.limit, denied
}

// Note takes the outcome of using a feature, and reports whether it worked.
func (l *Link) Note(f Feature, err error) bool {
	switch {
	case err == nil:
		delete(l.denials, f)
	case target.Forbidden(err):
		l.denials[f] = denial{f.Degradation(err), time.Now().Add(retryDenied)}
	}
	return err == nil
}

// Forget drops what was learnt about a server that has been replaced.
func (l *Link) Forget() {
	clear(l.denials)
	l.Commands.Forget()
}

// DeniedFeatures lists those whose last use was refused.
func (l *Link) DeniedFeatures() []Feature {
	return slices.SortedFunc(maps.Keys(l.denials), func(a, b Feature) int { return cmp.Compare(a.Command, b.Command) })
}

// Degradations says what is lost with them.
func (l *Link) Degradations() (limits []snapshot.Degradation) {
	for _, f := range l.DeniedFeatures() {
		limits = append(limits, l.denials[f].limit)
	}
	return limits
}
