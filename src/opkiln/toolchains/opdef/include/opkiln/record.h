// Records the calls that definitions make and writes them as JSON lines. opkiln.formats.opdef gives them meaning.
// Containers are avoided here because instantiating them would be paid for by every compile.
#pragma once
#include "../graph/types.h"
#include "standard.h"

// Each shared library keeps a registry of its own, even when several are loaded into one process.
#define OPKILN_LOCAL __attribute__((visibility("hidden")))

namespace opkiln {
inline void Quote(std::string& json, const char* text) {
    json += '"';
    for (; text && *text; ++text) {
        if (static_cast<unsigned char>(*text) < ' ' || *text == '"' || *text == '\\') {
            char escape[8];
            std::snprintf(escape, sizeof escape, "\\u%04x", static_cast<unsigned char>(*text));
            json += escape;
        } else {
            json += *text;
        }
    }
    json += '"';
}

#define OPKILN_CASE(name, number) case number: return #name;
inline const char* NameOf(ge::DataType value) { switch (+value) { OPKILN_DATA_TYPES(OPKILN_CASE) } return "DT_MAX"; }
inline const char* NameOf(ge::Format value) { switch (+value) { OPKILN_FORMATS(OPKILN_CASE) } return "FORMAT_MAX"; }
#undef OPKILN_CASE

// A sequence of calls, each a JSON array of strings: the method, then its arguments.
class Calls {
public:
    Calls& Add(const char* method) {
        json_ += json_.empty() ? "[" : "],[";
        Quote(json_, method);
        return *this;
    }
    Calls& Arg(const char* text) {
        json_ += ',';
        Quote(json_, text);
        return *this;
    }
    Calls& Arg(bool value) { return Arg(value ? "true" : "false"); }
    Calls& Arg(int64_t value) { return Print("%lld", static_cast<long long>(value)); }
    Calls& Arg(uint64_t value) { return Print("%llu", static_cast<unsigned long long>(value)); }
    Calls& Arg(float value) { return Print("%.17g", static_cast<double>(value)); }
    Calls& Arg(ge::DataType value) { return Arg(NameOf(value)); }
    Calls& Arg(ge::Format value) { return Arg(NameOf(value)); }
    template <class List> Calls& Args(const List& values) {
        for (typename List::value_type value : values) Arg(value);
        return *this;
    }
    void Write(std::FILE* out) const { std::fprintf(out, "[%s%s]", json_.c_str(), json_.empty() ? "" : "]"); }

private:
    template <class Number> Calls& Print(const char* format, Number value) {
        char text[32];
        std::snprintf(text, sizeof text, format, value);
        return Arg(text);
    }
    std::string json_;
};

// Values by name, in order of first mention. References to them stay valid.
template <class Value> class Named {
public:
    Named() = default;
    Named(const Named& other) { *this = other; }
    ~Named() { delete first_; }
    Named& operator=(const Named& other) {
        Node* old = first_;
        Node* source = other.first_;
        for (first_ = nullptr; source; source = source->next) Find(source->key.c_str()) = source->value;
        delete old;
        return *this;
    }
    Value& operator[](const char* name) {
        std::string key;
        Quote(key, name);
        return Find(key.c_str());
    }
    void Write(std::FILE* out, const char* field) const {
        std::fprintf(out, "\"%s\":{", field);
        for (Node* node = first_; node; node = node->next) {
            std::fprintf(out, "%s%s:", node == first_ ? "" : ",", node->key.c_str());
            node->value.Write(out);
        }
        std::fputs("},", out);
    }

private:
    struct Node {
        ~Node() { delete next; }
        std::string key;
        Value value;
        Node* next = nullptr;
    };
    Value& Find(const char* key) {
        Node** link = &first_;
        while (*link && std::strcmp((*link)->key.c_str(), key) != 0) link = &(*link)->next;
        if (!*link) (*link = new Node)->key += key;
        return (*link)->value;
    }
    Node* first_ = nullptr;
};

// One OP_ADD or REGISTER_OP_AICORE_CONFIG. A program that holds several operators' files numbers them by `group`.
struct Entry {
    void (*write)(std::FILE*);
    int group;
    Entry* next;
};
OPKILN_LOCAL inline Entry* entries = nullptr;
OPKILN_LOCAL inline int current_group = 0;

OPKILN_LOCAL inline int Register(void (*write)(std::FILE*)) {
    Entry** link = &entries;
    while (*link) link = &(*link)->next;
    *link = new Entry{write, current_group, nullptr};
    return 0;
}

OPKILN_LOCAL inline void Dump(const char* path, int group) {
    std::FILE* out = std::fopen(path, "w");
    if (out) {
        for (Entry* entry = entries; entry; entry = entry->next) {
            if (entry->group != group) continue;
            entry->write(out);
            std::fputc('\n', out);
        }
    }
    if (!out || std::ferror(out) || std::fclose(out) != 0) {
        std::perror(path);
        std::exit(1);
    }
}

// The main() of a describing program: group i goes to <argv[1]>/<i>.
OPKILN_LOCAL inline int DumpGroups(int argc, char** argv, int groups) {
    if (argc != 2) {
        std::fprintf(stderr, "usage: %s FOLDER\n", argv[0]);
        return 2;
    }
    for (int group = 0; group < groups; ++group) {
        char name[16];
        std::snprintf(name, sizeof name, "/%d", group);
        std::string path;
        Dump(path.append(argv[1]).append(name).c_str(), group);
    }
    return 0;
}
}  // namespace opkiln

extern "C" __attribute__((used, visibility("default"))) inline void opkiln_dump(const char* path) {
    opkiln::Dump(path, 0);
}

#define OPKILN_PASTE(a, b) a##b
#define OPKILN_UNIQUE(prefix, number) OPKILN_PASTE(prefix, number)
#define OPKILN_REGISTER(...) \
    [[maybe_unused]] static const int OPKILN_UNIQUE(opkiln_entry_, __COUNTER__) = \
        ::opkiln::Register([](::std::FILE* opkiln_out) { __VA_ARGS__; })
