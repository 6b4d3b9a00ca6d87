package alerts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// webhook posts alerts. Its URL is a credential, so no error quotes any part of it.
type webhook struct{ url, format string }

func newWebhook(address, format string) (webhook, error) {
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return webhook{}, errors.New("the webhook is not an http:// or https:// URL")
	}
	switch format = cmp.Or(format, "json"); format {
	case "json", "slack", "dingtalk", "wecom":
		return webhook{address, format}, nil
	}
	return webhook{}, fmt.Errorf("webhook format %q: use json, slack, dingtalk or wecom", format)
}

// chatText keeps an error's text from becoming a link or a mention.
var chatText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (w webhook) body(alert Alert) ([]byte, error) {
	switch w.format {
	case "json":
		return json.Marshal(alert)
	case "slack":
		return json.Marshal(map[string]string{"text": chatText.Replace(alert.String())})
	}
	// DingTalk and WeCom take the same text message. WeCom reads <@name> in it as a mention.
	return json.Marshal(struct {
		Type string            `json:"msgtype"`
		Text map[string]string `json:"text"`
	}{"text", map[string]string{"content": strings.ReplaceAll(alert.String(), "<@", "< @")}})
}

// webhookClient follows no redirect: most would turn the post into a GET, and lose the alert without a word.
var webhookClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (w webhook) post(ctx context.Context, alert Alert) error {
	body, err := w.body(alert)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return withoutAddress(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true // alerts are rare
	resp, err := webhookClient.Do(req)
	if err != nil {
		return withoutAddress(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered with status %d", resp.StatusCode)
	}
	// DingTalk and WeCom refuse with status 200.
	var answer struct {
		Code int `json:"errcode"`
	}
	if w.format != "json" && json.NewDecoder(io.LimitReader(resp.Body, 4<<10)).Decode(&answer) == nil && answer.Code != 0 {
		return fmt.Errorf("the webhook answered with errcode %d", answer.Code)
	}
	return nil
}

// withoutAddress keeps the kind of a failure. Its text would name the URL or the host.
func withoutAddress(err error) error {
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return fmt.Errorf("post to the webhook: %w", cause)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("post to the webhook: its host name was not resolved")
	}
	if os.IsTimeout(err) {
		return errors.New("post to the webhook: no answer in time")
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return fmt.Errorf("post to the webhook: the request failed with %T", err)
}
