package history

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
)

// maxLinks bounds the links that are listed after one entry.
const maxLinks = 100

var (
	artifactURL = regexp.MustCompile(`^artifact://(\d{1,18})\b`)
	outputURL   = regexp.MustCompile(`^agent://([\pL\pN_-](?:[\pL\pN_.-]{0,200}[\pL\pN_-])?)`)

	extensions = map[string]string{
		"image/jpeg": "jpg", "image/jpg": "jpg", "image/gif": "gif", "image/webp": "webp",
		"image/svg+xml": "svg", "image/bmp": "bmp", "image/avif": "avif",
	}
)

// link returns a link from history/<project>/ to a path in the mount.
func link(text string, path ...string) string {
	target := "../.."
	for _, name := range path {
		// Unlike PathEscape, QueryEscape leaves no & for Markdown to decode.
		target += "/" + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
	}
	return "[" + inline(text) + "](" + target + ")"
}

func (p *renderer) transcriptLink() string {
	return link("session.jsonl", "sessions", p.session, "session.jsonl")
}

// findLinks notes the artifacts and outputs that text names. They are listed
// after the entry, since nothing in a fence can be a link.
func (p *renderer) findLinks(text string) {
	for at := 0; len(p.links) < maxLinks; at += len("://") {
		next := strings.Index(text[at:], "://")
		if next < 0 {
			return
		}
		at += next
		found := ""
		if before, ok := strings.CutSuffix(text[:at], "artifact"); ok {
			if m := artifactURL.FindStringSubmatch(text[len(before):]); m != nil {
				found = link(m[0], "sessions", p.session, "artifacts", m[1])
			}
		} else if before, ok := strings.CutSuffix(text[:at], "agent"); ok {
			if m := outputURL.FindStringSubmatch(text[len(before):]); m != nil {
				found = link(m[0], "sessions", p.session, "agent", strings.TrimSuffix(m[1], ".md")+".md")
			}
		}
		if found != "" && !slices.Contains(p.links, found) {
			p.links = append(p.links, found)
		}
	}
}

// artifactIn notes an artifact that a result's details name by its id alone.
func (p *renderer) artifactIn(details gjson.Result) {
	if !details.IsObject() || !strings.Contains(details.Raw, `"artifactId"`) {
		return
	}
	for _, path := range []string{"artifactId", "truncation.artifactId", "meta.truncation.artifactId"} {
		p.findLinks("artifact://" + details.Get(path).String())
	}
}

func (p *renderer) flushLinks() {
	if len(p.links) > 0 {
		p.block("See " + strings.Join(p.links, ",\n") + ".\n")
	}
	p.links = nil
}

func (p *renderer) images(list gjson.Result) {
	elements(list, func(v gjson.Result) { p.image(objectOf(v)) })
}

func (p *renderer) image(b object) {
	address := b.str("image_url", "url")
	if address == "" {
		address = objectOf(b.get("image_url")).str("url")
	}
	if hash, ok := blobOf(b.str("data", "result")); ok {
		// Viewers go by a picture's content once its name says that it is one.
		extension, known := extensions[strings.ToLower(b.str("mimeType"))]
		if !known {
			extension = "png"
		}
		p.block("!" + link("image", "blobs", hash+"."+extension) + "\n")
	} else if hash, ok := blobOf(address); ok {
		p.note("Image, stored as a " + link("data URL", "blobs", hash))
	} else if address != "" && !strings.HasPrefix(address, "data:") {
		p.note("Image", inline(address))
	} else {
		p.note(fmt.Sprintf("Image, kept in line %d of %s", p.lines, p.transcriptLink()))
	}
}

func blobOf(reference string) (hash string, ok bool) {
	hash, isReference := strings.CutPrefix(reference, persist.RefPrefix)
	_, valid := blobstore.ParseHash(hash)
	return hash, isReference && valid
}
