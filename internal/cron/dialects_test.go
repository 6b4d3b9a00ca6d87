package cron

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// spellings returns the expressions that a refusal offers.
func spellings(err error) (found []string) {
	for _, match := range regexp.MustCompile(`"([^"]*)" for `).FindAllStringSubmatch(err.Error(), -1) {
		found = append(found, match[1])
	}
	return found
}

// Promise: Schedules.
func TestWhereDialectsDisagreeEachMeaningIsOffered(t *testing.T) {
	for text, want := range map[string][]string{
		"0 0 0 1-7 * SAT":             {"0 0 0 1-7 * and SAT", "0 0 0 1-7 * or SAT"},
		"0 0 */2 * MON":               {"0 0 */2 * and MON", "0 0 */2 * or MON"},
		"0 0 1-31 * 1":                {"0 0 1-31 * and MON", "0 0 1-31 * or MON"},
		"TZ=Europe/Rome  0 0 L * fri": {"CRON_TZ=Europe/Rome 0 0 L * and FRI", "CRON_TZ=Europe/Rome 0 0 L * or FRI"},
		"0 0 9 ? * 2-6":               {"0 0 9 ? * TUE-SAT", "0 0 9 ? * MON-FRI"},
		"0 0 9 * * 7":                 {"0 0 9 * * SUN", "0 0 9 * * SAT"},
		"0 9 * * 6#3":                 {"0 9 * * SAT#3", "0 9 * * FRI#3"},
		"0 0 9 1 * or 1,WED":          {"0 0 9 1 * or MON,WED", "0 0 9 1 * or SUN,WED"},
		"0 0 9 ? * */2":               {"0 0 9 ? * SUN,TUE,THU,SAT", "0 0 9 ? * MON,WED,FRI,SUN"},
		"0 9 * * MON-FRI/2":           {"0 9 * * MON,WED,FRI"},
		"0 0 9 ? * 2/3":               {"0 0 9 ? * TUE,FRI", "0 0 9 ? * MON,THU"},
	} {
		_, err := Parse(text)
		require.Error(t, err, text)
		assert.Equal(t, want, spellings(err), text)
	}
	for _, text := range []string{"0 9 * * 1-5", "0 0 9 ? * 0,6", "0 0 9 ? * 1-7", "0 0 9 ? * mon-fri", "0 0 9 */2 */3 ?", "0 0 9 */1 * SAT#L", "0 9 1 * */1", "@weekly"} {
		_, err := Parse(text)
		assert.NoError(t, err)
	}
}

func TestTicksInSixtyDays(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]int{"0 0 0 1-7 * and SAT": 2, "0 0 0 1-7 * or SAT": 22, "0 0 */2 * and MON": 5, "0 0 */2 * or MON": 35} {
		e, err := Parse(text)
		require.NoError(t, err)
		ticks := 0
		for tick := e.Next(start.Add(-1)); tick.Before(start.AddDate(0, 0, 60)); tick = e.Next(tick) {
			ticks++
		}
		assert.Equal(t, want, ticks, text)
	}
}

// So an upgrade can keep every schedule's ticks.
func TestARefusalOffersTheStoredMeaning(t *testing.T) {
	const day = `([0-7]|SUN|MON|WED|SAT)`
	texts := rapid.StringMatching(`(0 )?0 9 (\*|\?|1|1-7|\*/2|L) \* (\*(/[23])?|` + day + `(-` + day + `|#[2L]|/[23]|,` + day + `)?|[1-3]-[5-7]/2)`)
	rapid.Check(t, func(t *rapid.T) {
		text := texts.Draw(t, "text")
		stored, err := ParseStored(text)
		_, refusal := Parse(text)
		if err != nil || refusal == nil {
			return
		}
		for _, spelling := range spellings(refusal) {
			if offered, err := Parse(spelling); err == nil && sameTicks(stored, offered) {
				return
			}
		}
		t.Fatal(refusal)
	})
}

func sameTicks(a, b Expression) bool {
	tick := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for range 70 {
		next := a.Next(tick)
		if !next.Equal(b.Next(tick)) {
			return false
		}
		tick = next
	}
	return true
}
