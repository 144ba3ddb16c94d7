package actions

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/split"
)

const (
	// defaultLifetime and maxLifetime are for how long a rule lasts.
	defaultLifetime = 15 * time.Minute
	maxLifetime     = 7 * 24 * time.Hour
	maxTTL          = 100 * 365 * 24 * time.Hour
)

// Settings are a request's parameters. Each action uses only some of them.
type Settings struct {
	Stale, Window, For time.Duration

	// Count is 0 for as many copies as suit the cluster. Name is a template, whose numbers start at First.
	Count, First int
	Name         string

	TTL     time.Duration
	Persist bool
	// Jitter and JitterShare give the most that is added to a TTL at random, as a time or as a fraction of the TTL.
	Jitter      time.Duration
	JitterShare float64

	Rate float64
	// SplitMGet has a cached key left out of an MGET of several keys.
	SplitMGet bool
}

// Setting reads and writes one parameter as text, for a flag or for a field of the dialog.
type Setting struct {
	Name, Help string
	Get        func(*Settings) string
	Set        func(*Settings, string) error
}

// IsSwitch reports whether the setting is yes or no, so that its flag needs no value.
func (s *Setting) IsSwitch() bool { return s == splitMGetSetting }

var (
	staleSetting = timeSetting("stale", "how old a read may be, as a `TIME`", 100*time.Millisecond, rule.MaxStale,
		func(s *Settings) *time.Duration { return &s.Stale })
	forSetting = timeSetting("for", "how long the rule lasts, as a `TIME`", time.Second, maxLifetime,
		func(s *Settings) *time.Duration { return &s.For })
	windowSetting = timeSetting("window", "how long an increment may wait for others, as a `TIME`", time.Millisecond, rule.MaxWindow,
		func(s *Settings) *time.Duration { return &s.Window })
	countSetting = numberSetting("count", "`N` copies (default one on each of up to three other primaries)", 1, rule.MaxCopies,
		func(s *Settings) *int { return &s.Count })
	partsSetting = numberSetting("count", "`N` parts", 2, split.MaxShards,
		func(s *Settings) *int { return &s.Count })
	firstSetting = numberSetting("first", "the first `NUMBER` in --name", 0, 1_000_000,
		func(s *Settings) *int { return &s.First })

	nameSetting = &Setting{
		"name", "`TEMPLATE` of the copies that the application picks itself, such as product:1:%02d or %s:%d",
		func(s *Settings) string { return s.Name },
		func(s *Settings, text string) error {
			if text != "" && expandName(text, "", 1) == expandName(text, "", 2) {
				return errors.New("put %d or %02d where the copy's number goes; %s stands for the key")
			}
			s.Name = text
			return nil
		},
	}
	ttlSetting = &Setting{
		"ttl", "the key's new `TIME` to live, such as 90s, 10m or 7d; none is --persist",
		func(s *Settings) string {
			if s.Persist {
				return "none"
			}
			return units.Exact(s.TTL)
		},
		func(s *Settings, text string) (err error) {
			s.Persist = text == "none"
			if !s.Persist {
				// A TTL that would delete the key is accepted here, so that its guard can explain the refusal.
				s.TTL, err = parseTimeWithin(text, -maxTTL, maxTTL)
			}
			return err
		},
	}
	jitterSetting = &Setting{
		"jitter", "add up to this `TIME`, or this percentage of the TTL, at random",
		func(s *Settings) string {
			if s.JitterShare > 0 {
				return fmt.Sprintf("%.4g%%", 100*s.JitterShare)
			}
			return units.Exact(s.Jitter)
		},
		func(s *Settings, text string) (err error) {
			s.Jitter, s.JitterShare = 0, 0
			number, isShare := strings.CutSuffix(text, "%")
			if !isShare {
				s.Jitter, err = parseTimeWithin(text, 0, maxLifetime)
				return err
			}
			percent, err := strconv.ParseFloat(number, 64)
			if err != nil || !(percent >= 0 && percent <= 100) {
				return errors.New("use a percentage from 0% to 100%, or a time")
			}
			s.JitterShare = percent / 100
			return nil
		},
	}
	splitMGetSetting = &Setting{
		"split-mget", "leave the key out of an MGET of several keys, though that MGET can then show half of an MSET",
		func(s *Settings) string {
			if s.SplitMGet {
				return "yes"
			}
			return "no"
		},
		func(s *Settings, text string) error {
			switch strings.ToLower(text) {
			case "yes", "y", "true":
				s.SplitMGet = true
			case "no", "n", "false":
				s.SplitMGet = false
			default:
				return errors.New("write yes or no")
			}
			return nil
		},
	}
	rateSetting = &Setting{
		"rate", "`READS` a second that all applications together may make",
		func(s *Settings) string { return strconv.FormatFloat(s.Rate, 'f', -1, 64) },
		func(s *Settings, text string) error {
			rate, err := strconv.ParseFloat(text, 64)
			if err != nil || !(rate >= 1 && rate <= 1e9) {
				return errors.New("use a number from 1 to 1000000000")
			}
			s.Rate = rate
			return nil
		},
	}
)

func timeSetting(name, help string, least, most time.Duration, field func(*Settings) *time.Duration) *Setting {
	get := func(s *Settings) string { return units.Exact(*field(s)) }
	set := func(s *Settings, text string) (err error) {
		*field(s), err = parseTimeWithin(text, least, most)
		return err
	}
	return &Setting{name, help, get, set}
}

func numberSetting(name, help string, least, most int, field func(*Settings) *int) *Setting {
	get := func(s *Settings) string { return strconv.Itoa(*field(s)) }
	set := func(s *Settings, text string) error {
		number, err := strconv.Atoi(text)
		*field(s) = number
		if err != nil || number < least || number > most {
			return fmt.Errorf("use a number from %d to %d", least, most)
		}
		return nil
	}
	return &Setting{name, help, get, set}
}

// ParseTime reads a Go duration, or a number of days such as 7d. A bare number is seconds, as it is to Redis.
func ParseTime(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	number, unit := text, time.Second
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		number, unit = days, 24*time.Hour
	}
	if count, notNumber := strconv.ParseFloat(number, 64); notNumber == nil && math.Abs(count) < float64(2*maxTTL/unit) {
		length, err = time.Duration(count*float64(unit)), nil
	}
	if err != nil {
		return 0, errors.New("write a time such as 500ms, 90s, 10m, 2h or 7d")
	}
	return length, nil
}

func parseTimeWithin(text string, least, most time.Duration) (time.Duration, error) {
	length, err := ParseTime(text)
	if err == nil && (length < least || length > most) {
		return 0, fmt.Errorf("use a time from %s to %s", units.Exact(max(least, 0)), units.Duration(most))
	}
	return length, err
}
