# SPDX-License-Identifier: MIT
# Cuts openrpc.json into one C string per method, record, group and event type, so that rdmactl
# parses only those that a command needs. It relies on the file's two-space indent.

function quote(text,    pieces, count, i) {
    # By split, because awks disagree about backslashes in gsub's replacement.
    count = split(text, pieces, /\\/)
    text = pieces[1]
    for (i = 2; i <= count; i++)
        text = text "\\134" pieces[i]
    gsub(/"/, "\\042", text)
    gsub(/\?/, "\\077", text)
    return "\"" text "\""
}

function quoted_word(position,    words) {
    split($0, words, "\"")
    return words[2 * position]
}

function begin_entry(margin) {
    closing = margin "}"
    text = "{"
}

BEGIN {
    sections["methods"] = "SCHEMA_METHODS"
    sections["x-groups"] = "SCHEMA_GROUPS"
    sections["x-events"] = "SCHEMA_EVENTS"
    sections["components"] = "SCHEMA_RECORDS"
    print "/* Generated from protocol/openrpc.json by embed-schema.awk. */"
    print "#include \"client/rdmactl/base/schema.h\"\n"
    print "const struct schema_entry schema_entries[] = {"
}

closing != "" && index($0, closing) == 1 {
    printf "    {%s, %s, %s},\n", section, quote(name), quote(text "}")
    found[section] = 1
    closing = ""
    next
}

closing != "" {
    if (/^      "name":/)
        name = quoted_word(2)
    sub(/^ +/, "")
    text = text $0
    next
}

/^  "/ { section = sections[quoted_word(1)] }
section == "" { next }
section != "SCHEMA_RECORDS" && /^    [{]$/ { begin_entry("    ") }
section == "SCHEMA_RECORDS" && /^      ".*[{]$/ { name = quoted_word(1); begin_entry("      ") }

END {
    print "    {0},\n};"
    if (!found["SCHEMA_METHODS"] || !found["SCHEMA_GROUPS"] || closing != "") {
        print FILENAME ": not an OpenRPC document with a two-space indent" > "/dev/stderr"
        exit 1
    }
}
