package engine

import (
	"slices"
	"testing"
	"time"
)

// announcementsIn runs a fleet of writers that always have something to announce, on a virtual clock.
func announcementsIn(length time.Duration, writers int, delivery time.Duration) (count int) {
	type message struct {
		from    int
		arrives Instant
	}
	var (
		pacers   = make([]announcementPacer, writers)
		onTheWay []message
	)
	for now := time.Hour; now < time.Hour+length; now += time.Millisecond {
		onTheWay = slices.DeleteFunc(onTheWay, func(m message) bool {
			for i := range pacers {
				if m.arrives <= now && i != m.from {
					pacers[i].noteOthers(true, now)
				}
			}
			return m.arrives <= now
		})
		for i := range pacers {
			if pacers[i].isDue(now) {
				pacers[i].noteOwn(now)
				onTheWay = append(onTheWay, message{i, now + delivery})
				count++
			}
		}
	}
	return count
}

func TestFleetAnnouncesAboutTenTimesASecondWhateverItsSize(t *testing.T) {
	const length = 40 * time.Second
	turns := int(length / refillInterval)
	for _, writers := range []int{1, 10, 200} {
		for _, delivery := range []time.Duration{time.Millisecond, 300 * time.Millisecond} {
			// The last announcements may have crossed, and not been paid for yet.
			if count := announcementsIn(length, writers, delivery); count > turns+writers || count < turns/2 {
				t.Errorf("%d writers, %s apart, made %d announcements in %s", writers, delivery, count, length)
			}
		}
	}
}

func TestOlderLibrarysAnnouncementTakesNoTurn(t *testing.T) {
	var p announcementPacer
	p.noteOthers(false, time.Hour)
	if !p.isDue(time.Hour) || !p.isCoveredByOthers(time.Hour-time.Second) || p.isCoveredByOthers(time.Hour-time.Millisecond) {
		t.Errorf("its next turn is at %s, and it last heard at %s", p.nextTurn, p.lastHeard)
	}
}
