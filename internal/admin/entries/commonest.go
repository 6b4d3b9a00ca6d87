package entries

// Commonest returns the place of the first error that is of the most common kind. It is 0 if there are none.
func Commonest(errors []string) (first int) {
	patterns, counts := make([]string, len(errors)), map[string]int{}
	for i, text := range errors {
		patterns[i] = patternOf(text)
		counts[patterns[i]]++
	}
	for i, pattern := range patterns {
		if counts[pattern] > counts[patterns[first]] {
			first = i
		}
	}
	return first
}
