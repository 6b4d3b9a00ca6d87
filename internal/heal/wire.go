package heal

// These travel as JSON on the healing topic, so they are a wire format. Their times are microseconds.

// A letter has either questions or answers. Every service gets every letter.
type letter struct {
	// From is the sender's log, and To the log that the answers are for.
	From    int64  `json:"from"`
	To      int64  `json:"to,omitempty"`
	Service string `json:"service"`

	Questions []question `json:"questions,omitempty"`
	Answers   []answer   `json:"answers,omitempty"`
}

// A question says what a subscription has. It goes to all publishers, because the subscriber may not know them.
type question struct {
	Handler string `json:"handler"`
	Route   Route  `json:"route"`
	// Start and Now are on the subscriber's clock.
	Start int64 `json:"start"`
	Now   int64 `json:"now"`
	// Forgets is the age at which the subscriber's inbox no longer knows a copy.
	Forgets int64 `json:"forgets"`
	Had     set   `json:"had,omitempty"`
	Running set   `json:"running,omitempty"`
	// Below, if set, says that Had was too long, and was cut off at this number.
	Below int64 `json:"below,omitempty"`
	// Of has a part for each log that has answered before.
	Of map[int64]part `json:"of,omitempty"`
}

// A part is for one publisher, and on its clock.
type part struct {
	Since int64 `json:"since"`
	// Doubt asks for an answer even if nothing was sent.
	Doubt   bool `json:"doubt,omitempty"`
	Awaited set  `json:"awaited,omitempty"`
	// Unsettled says that a loss waits for an operator, so no hole may free a key yet.
	Unsettled bool `json:"unsettled,omitempty"`
	// Fruitless counts the requests before this one whose copies did not come.
	Fruitless int `json:"fruitless,omitempty"`
	// Want is how many missing messages to send again. Reading is when the messages that the subscriber is reading were sent.
	Want    int   `json:"want,omitempty"`
	Reading int64 `json:"reading,omitempty"`
}

type answer struct {
	Handler string `json:"handler"`
	// Asked repeats the question's Now. Now is the publisher's.
	Asked int64 `json:"asked"`
	Now   int64 `json:"now"`
	// First says that the question had no part for this publisher, so the answer only gives its clock.
	First bool `json:"first,omitempty"`
	// Since is the time before which nothing is missing.
	Since   int64 `json:"since"`
	Missing int64 `json:"missing,omitempty"`
	Keep    int64 `json:"keep"`

	// These answer a Want. Void numbers are not owed: never sent, erased, or not for this subscription.
	Resent int    `json:"resent,omitempty"`
	Void   set    `json:"void,omitempty"`
	Lost   []gone `json:"lost,omitempty"`
}

// written counts the numbers that the answer writes off.
func (a answer) written() int64 {
	all := a.Void
	for _, g := range a.Lost {
		all = all.plus(g.Numbers)
	}
	return all.count()
}

// gone names messages that cannot be sent again.
type gone struct {
	Numbers set    `json:"numbers"`
	Why     string `json:"why"`
	// They were sent between these times. Their ids stay out, because every service reads the healing topic.
	From  int64 `json:"from"`
	Until int64 `json:"until"`
}
