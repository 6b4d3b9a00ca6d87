package compat_test

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
)

// Scripts read these types from `millrace --json` and from the alert webhook. apidiff does not compare struct tags.
func TestReleasedJSONFieldsRemain(t *testing.T) {
	var fields []string
	for _, result := range []reflect.Type{
		reflect.TypeFor[admin.Action](), reflect.TypeFor[admin.Alert](), reflect.TypeFor[admin.Detail](),
		reflect.TypeFor[admin.Gap](), reflect.TypeFor[admin.Group](), reflect.TypeFor[admin.Interval](),
		reflect.TypeFor[admin.Log](), reflect.TypeFor[admin.Result](), reflect.TypeFor[admin.Status](),
		reflect.TypeFor[admin.Summary](), reflect.TypeFor[admin.Waiting](), reflect.TypeFor[poison.Entry](),
	} {
		fields = append(fields, jsonFields(result.String()+" ", result)...)
	}
	keepsAll(t, "json-fields.txt", fields)
}

// jsonFields lists the paths of the fields that encoding/json writes for a type.
func jsonFields(path string, typ reflect.Type) (paths []string) {
	switch typ.Kind() {
	case reflect.Pointer:
		return jsonFields(path, typ.Elem())
	case reflect.Slice, reflect.Map:
		return jsonFields(path+"[]", typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous && name == "" {
				paths = append(paths, jsonFields(path, field.Type)...)
			} else if field.IsExported() && name != "-" {
				inner := path + "." + cmp.Or(name, field.Name)
				paths = append(append(paths, inner), jsonFields(inner, field.Type)...)
			}
		}
	}
	return paths
}
