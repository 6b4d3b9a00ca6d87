package mask

import (
	"slices"
	"strings"
)

const (
	// hidden is also what url.URL.Redacted writes.
	hidden = "xxxxx"
	// wordEnds end a secret that is not in quotes.
	wordEnds = " \t\r\n\"`"
)

// Named is [Secrets] for the value of a header, whose name says what the value is.
func Named(name, value string) string {
	if value != "" && isSecretName(name) {
		return hidden
	}
	label := strings.Map(keepInName, name) + "="
	if clean, ok := strings.CutPrefix(Secrets(label+value), label); ok {
		return clean
	}
	return Secrets(value)
}

func keepInName(r rune) rune {
	if r < 128 && isLetter(byte(r)) {
		return r
	}
	return '_'
}

// credentials hides passwords and tokens. It reads the text once, and looks closer only at the signs that come next to one.
func credentials(text string) string {
	var out strings.Builder
	done, lastAddress := 0, 0
	for i := 0; i < len(text); i++ {
		var secret span
		switch text[i] {
		case ':':
			if secret = urlPassword(text, i); secret.end == 0 {
				secret = namedSecret(text, i)
			}
			// After a URL whose password has a slash, Go's parser quotes the start of the password again.
			if done > 0 && strings.HasSuffix(text[:i], `invalid port "`) {
				secret = span{i + 1, until(text, i, `"`)}
			}
		case '=':
			secret = namedSecret(text, i)
		case '@':
			if startsWithAddress(text[i+1:]) {
				secret, lastAddress = dsnPassword(text, max(done, lastAddress), i), i
			}
		case ' ', '+', '%':
			secret = schemeToken(text, i)
		case 'J':
			secret = webToken(text, i-len("ey"))
		}
		// A hint may show where a password goes.
		if secret.start >= done && secret.end > secret.start && text[secret.start:secret.end] != "PASSWORD" {
			out.WriteString(text[done:secret.start])
			out.WriteString(hidden)
			done, i = secret.end, max(i, secret.end-1)
		}
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// until returns the place of the first of stops from start on, or the end. A backslash before that place is left out, because it escapes the stop.
func until(text string, start int, stops string) int {
	n := strings.IndexAny(text[start:], stops)
	if n < 0 {
		return len(text)
	}
	return start + len(strings.TrimRight(text[start:start+n], `\`))
}

// untilQuote is [until] for a value in quotes, which may hold an escaped quote.
func untilQuote(text string, start int, quote byte) int {
	for i := start; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case quote, '\n':
			return i
		}
	}
	return len(text)
}

// urlPassword finds the password of the URL whose scheme ends at colon. It does not use package url,
// because the URL that an error quotes is often the one that does not parse.
func urlPassword(text string, colon int) span {
	start := colon + len("://")
	if strings.HasPrefix(text[colon:], `:\/\/`) { // as some JSON has it
		start += 2
	} else if !strings.HasPrefix(text[colon:], "://") {
		return span{}
	}
	schemeStart := colon - suffixOf(text[:colon], func(c byte) bool { return isLetter(c) || c == '+' })
	isWeb := strings.HasPrefix(text[schemeStart:], "http")
	rest, _, _ := strings.Cut(text[start:], text[colon:start])
	if schemeStart > 0 && text[schemeStart-1] == '"' {
		rest = rest[:untilQuote(rest, 0, '"')]
	} else {
		rest = rest[:until(rest, 0, wordEnds)]
	}
	user := rest[:until(rest, 0, `:/?#[, "`)]
	password, hasColon := strings.CutPrefix(rest[len(user):], ":")
	switch at := strings.IndexByte(password, '@'); {
	case hasColon && at > 0 && password[0] != ' ' && !startsWithPort(password[:at], isWeb):
		start += len(user) + 1
		return span{start, start + lastAt(password, at)}
	case isWeb && hasColon && at == 0: // with no password, the user's name is an API key
		return span{start, start + len(user)}
	case isWeb:
		return span{start, start + max(0, strings.LastIndexByte(user, '@'))}
	}
	return span{}
}

// lastAt returns the last @ of the word that has one at first, because a password may have an @ of its own.
func lastAt(text string, first int) int {
	return strings.LastIndexByte(text[:until(text, first, wordEnds)], '@')
}

// startsWithPort tells host:8080/to/a@b from user:8080/rest@host, by what comes between the colon and the @.
func startsWithPort(text string, isWeb bool) bool {
	n := prefixOf(text, isDigit)
	return 0 < n && n <= 5 && n < len(text) && strings.IndexByte(`/?#\:, `, text[n]) >= 0 && (isWeb || strings.ContainsAny(text, `= \`))
}

// startsWithAddress finds host:port, host/path, and what follows the @ of a MySQL DSN.
func startsWithAddress(text string) bool {
	host := prefixOf(text, isNameByte)
	if port, hasColon := strings.CutPrefix(text[host:], ":"); hasColon {
		return host > 0 && prefixOf(port, isDigit) > 0
	}
	isModuleVersion := host > 1 && text[0] == 'v' && isDigit(text[1])
	return strings.HasPrefix(text[host:], "(") || strings.HasPrefix(text[host:], "/") && !isModuleVersion
}

// dsnPassword finds the password in user:password@address, from the earliest place on.
func dsnPassword(text string, earliest, at int) span {
	before := text[earliest:at]
	login := before[strings.LastIndexAny(before, wordEnds)+1:]
	if _, password, found := strings.Cut(login, ":"); found && !strings.Contains(login, "://") {
		return span{at - len(password), lastAt(text, at)}
	}
	// MySQL's driver takes spaces and quotes in a password.
	if password := before[strings.LastIndexAny(before, ":\n")+1:]; strings.HasPrefix(text[at:], "@tcp(") &&
		strings.HasSuffix(before, ":"+password) && password != "" && password[0] != ' ' && password[0] != '/' {
		return span{at - len(password), at}
	}
	return span{}
}

func isNameByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c == '-' || c == '.' }

func isSecretName(name string) bool {
	word, before := lastWord(name)
	switch word {
	case "passwd", "pwd", "secret", "apikey":
		return true
	case "token", "key", "pass":
		kind, _ := lastWord(before)
		return kind == "api" || kind == "auth" || kind == "secret" ||
			word == "token" && (slices.Contains([]string{"access", "refresh", "id", "bearer", "session"}, kind) || strings.HasSuffix(before, "?") || strings.HasSuffix(before, "&"))
	}
	return strings.HasSuffix(word, "password")
}

// namedSecret finds the value in password=x, "access_token":"x" and their like. The = or the colon is at sign.
func namedSecret(text string, sign int) span {
	name := strings.TrimRight(text[:sign], `"'\ `)
	if !isSecretName(name) {
		return span{}
	}
	start := len(text) - len(strings.TrimLeft(text[sign+1:], " ["))
	switch value := text[start:]; {
	case strings.HasPrefix(value, `\"`):
		return span{start + 2, until(text, start+2, `"`)}
	case strings.HasPrefix(value, `"`), strings.HasPrefix(value, "'"):
		return span{start + 1, untilQuote(text, start+1, value[0])}
	case strings.HasPrefix(value, "{") && text[sign] == '=': // ODBC's quotes
		return span{start + 1, until(text, start, "}")}
	case text[sign] == ':':
		value = text[start:until(text, start, wordEnds+",]{}")]
		if value == "null" || text[start-1] == ' ' && !looksRandom(value) { // as in "wrong password: try again"
			return span{}
		}
		return span{start, start + len(value)}
	}
	// What comes before the name also comes after the value.
	stops := wordEnds
	switch before := name[:len(name)-suffixOf(name, isNameByte)]; {
	case strings.HasSuffix(before, "?"), strings.HasSuffix(before, "&"):
		stops += "&"
	case strings.HasSuffix(before, ";"):
		stops = ";\n\""
	}
	return span{start, until(text, start, stops)}
}

func looksRandom(word string) bool { return len(word) >= 6 && strings.ContainsAny(word, "0123456789") }

// aboutTokens are the words that follow "Bearer" in a sentence or in a challenge.
var aboutTokens = []string{"token", "tokens", "auth", "authentication", "authorization", "scheme", "prefix", "header", "credentials", "is", "or", "realm", "error", "scope"}

// schemeToken finds what follows "Bearer" or "Authorization: Basic". The space, which a URL may have encoded, is at gap.
func schemeToken(text string, gap int) span {
	if gap == 0 || text[gap-1]|0x20 != 'r' && text[gap-1]|0x20 != 'c' || text[gap] == '%' && !strings.HasPrefix(text[gap:], "%20") {
		return span{}
	}
	isBearer := endsWith(text[:gap], "bearer")
	if !isBearer && !endsWith(text[:gap], "basic") {
		return span{}
	}
	scheme := suffixOf(text[:gap], isLetter)
	inHeader := endsWith(strings.TrimRight(text[:gap-scheme], ` "'\:=[`), "authorization")
	start := gap + separatorLength(text[gap:])
	if n := prefixOf(text[start:], isLetter); !isBearer && !inHeader || strings.HasPrefix(text[start+n:], "=") && slices.Contains(aboutTokens, text[start:start+n]) {
		return span{}
	}
	token := tokenAt(text, start)
	switch word := strings.ToLower(text[token.start:token.end]); {
	case word == "token":
		if token = tokenAt(text, token.end); looksRandom(text[token.start:token.end]) {
			return token
		}
		return span{}
	case slices.Contains(aboutTokens, word), !inHeader && text[gap-scheme] == 'b' && len(word) < 16 && prefixOf(word, isLetter) == len(word):
		return span{}
	}
	return token
}

func endsWith(text, word string) bool {
	return len(text) >= len(word) && strings.EqualFold(text[len(text)-len(word):], word)
}

// tokenAt returns the next word, without the quotes and the punctuation around it.
func tokenAt(text string, from int) span {
	start := len(text) - len(strings.TrimLeft(text[from:], ` "'\<`))
	return span{start, start + len(strings.TrimRight(text[start:until(text, start, wordEnds+"',;&)]}<>")], ".:"))}
}

// webToken finds a JSON Web Token, which is a bearer token whatever comes before it.
func webToken(text string, start int) span {
	if start < 0 || !strings.HasPrefix(text[start:], "eyJ") || start > 0 && isNameByte(text[start-1]) {
		return span{}
	}
	token := strings.TrimRight(text[start:start+prefixOf(text[start:], isNameByte)], ".")
	if strings.Count(token, ".") < 2 {
		return span{}
	}
	return span{start, start + len(token)}
}
