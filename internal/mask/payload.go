package mask

import (
	"fmt"
	"regexp"
	"strings"
)

// Payload masks card numbers so that [Restore] can put them back. Cards that would get the same mask are numbered, as in "[card ****4242 #2]".
func Payload(text string) string {
	masks := masksOf(text)
	if len(masks) == 0 {
		return text
	}
	return replaceCards(text, func(c card) string { return masks[c] })
}

// looksMasked also finds a mask that an edit has damaged.
var looksMasked = regexp.MustCompile(`\[card \*[^\]"\n]{0,24}\]?|\*{3}\d{4}|` + regexp.QuoteMeta(Failed))

// masksOf gives each card of a text a mask that means nothing else in that text.
func masksOf(text string) map[card]string {
	masks, sharing := map[card]string{}, map[string][]card{}
	replaceCards(text, func(c card) string {
		if masks[c] == "" {
			masks[c] = c.mask()
			sharing[masks[c]] = append(sharing[masks[c]], c)
		}
		return ""
	})
	if len(masks) == 0 {
		return nil
	}
	taken := countMasks(text) // a payload may quote a masked error
	for plain, cards := range sharing {
		n := 0
		for _, c := range cards {
			for taken[masks[c]] > 0 || len(cards) > 1 && masks[c] == plain {
				n++
				masks[c] = extend(plain, fmt.Sprint("#", n))
			}
		}
	}
	return masks
}

func extend(mask, words string) string { return strings.TrimSuffix(mask, "]") + " " + words + "]" }

func countMasks(text string) map[string]int {
	counts := map[string]int{}
	if strings.Contains(text, "*") || strings.Contains(text, Failed) { // the search is slow on a large payload
		for _, mask := range looksMasked.FindAllString(text, -1) {
			counts[mask]++
		}
	}
	return counts
}

// Restore returns an edited copy of Payload(original) with each card as the original wrote it. It fails if a mask would remain.
func Restore(original, edited string) (string, error) {
	var pairs []string
	for c, mask := range masksOf(original) {
		if c.bare { // its mask is shown in quotes, so an operator needs another way to ask for a string
			pairs = append(pairs, `"`+mask+`"`, c.written, extend(mask, "as text"), c.written)
		}
		pairs = append(pairs, mask, c.written)
	}
	whole, had := strings.NewReplacer(pairs...).Replace(edited), countMasks(original)
	for mask, n := range countMasks(whole) {
		if n > had[mask] {
			return "", fmt.Errorf("the correction has the mask %q, which stands for no card of this entry: "+
				"leave a mask as it was shown, or write the whole number", mask)
		}
	}
	return whole, nil
}
