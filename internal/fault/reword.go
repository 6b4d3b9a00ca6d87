package fault

// Reword returns an error with another text. It still matches whatever err matches.
func Reword(err error, text string) error { return &reworded{text, err} }

type reworded struct {
	text  string
	cause error
}

func (e *reworded) Error() string { return e.text }
func (e *reworded) Unwrap() error { return e.cause }
