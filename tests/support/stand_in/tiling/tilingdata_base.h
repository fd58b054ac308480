// A stand-in for the toolkit's tiling macros. A struct is only the text of its fields, which take no semicolons.
#pragma once

extern "C" int RegisterTilingData(const char* name, const char* layout);

template <unsigned N> struct LayoutText { char text[N]; };

template <unsigned A, unsigned B> constexpr LayoutText<A + B> JoinLayout(const char (&a)[A], const char (&b)[B]) {
    LayoutText<A + B> joined{};
    for (unsigned i = 0; i < A + B - 1; ++i) joined.text[i] = i < A - 1 ? a[i] : b[i - A + 1];
    return joined;
}

#define BEGIN_TILING_DATA_DEF(name) struct name { static constexpr char fields[] = ""
#define TILING_DATA_FIELD_DEF(type, name) " 0 " #type " " #name
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) " 2 " #type " " #name
#define END_TILING_DATA_DEF ; };
#define REGISTER_TILING_DATA_CLASS(op, name) \
    static constexpr auto layout_##op = JoinLayout("LAYOUT " #op, name::fields); \
    static int registered_##op = RegisterTilingData(#op, layout_##op.text);
