package mask

import "slices"

// networks lists how card numbers begin, and their lengths. One number in ten passes the Luhn check,
// so each range that is left out here keeps more ids readable.
var networks = []struct {
	first, last string
	lengths     []int
}{
	{"2200", "2204", []int{16, 19}},         // Mir
	{"2205", "2720", []int{16}},             // Mastercard
	{"300", "305", []int{14, 16}},           // Diners Club
	{"3088", "3096", []int{14, 16}},         // Diners Club, JCB
	{"31", "33", []int{16}},                 // JCB, T-Union
	{"34", "34", []int{15}},                 // American Express
	{"35", "35", []int{16, 19}},             // JCB, RuPay
	{"36", "36", []int{14, 16}},             // Diners Club
	{"37", "37", []int{15}},                 // American Express
	{"38", "39", []int{14, 16}},             // Diners Club
	{"4", "4", []int{13, 16, 19}},           // Visa
	{"50", "69", []int{16}},                 // Mastercard, Maestro, Discover, UnionPay, and national networks
	{"5018", "5038", []int{18, 19}},         // Maestro
	{"506", "507", []int{18, 19}},           // Verve
	{"5893", "5893", []int{18, 19}},         // Maestro
	{"60", "60", []int{19}},                 // Discover, UnionPay
	{"62", "62", []int{17, 18, 19}},         // UnionPay
	{"6304", "6304", []int{17, 18, 19}},     // Maestro
	{"644", "659", []int{19}},               // Discover
	{"67", "67", []int{13, 15, 17, 18, 19}}, // Maestro
	{"81", "82", []int{16}},                 // UnionPay, RuPay
	{"8600", "8600", []int{16}},             // Uzcard
	{"955", "955", []int{19}},               // UnionPay
	{"9704", "9704", []int{16, 19}},         // Napas
	{"9792", "9792", []int{16}},             // Troy
	{"9860", "9860", []int{16}},             // Humo
}

// isIssued reports whether a network could have issued a number of at least 13 digits.
func isIssued(number []byte) bool {
	for _, n := range networks {
		if start := string(number[:len(n.first)]); n.first <= start && start <= n.last && slices.Contains(n.lengths, len(number)) {
			return passesLuhn(number)
		}
	}
	return false
}

func passesLuhn(number []byte) bool {
	sum := 0
	for i, c := range number {
		digit := int(c - '0')
		if (len(number)-i)%2 == 0 {
			digit = digit*2%10 + digit/5
		}
		sum += digit
	}
	return sum%10 == 0
}
