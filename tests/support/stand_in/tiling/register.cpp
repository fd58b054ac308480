// A stand-in for the toolkit's libregister.so: the first registration of a name wins.
#include <stdio.h>
#include <string.h>

static const char *names[100], *layouts[100];
static int count;

extern "C" int RegisterTilingData(const char* name, const char* layout) {
    names[count] = name;
    layouts[count] = layout + strlen("LAYOUT ") + strlen(name);
    return ++count;
}

extern "C" int TbeLoadSoAndSaveToRegistry(const char*) { return 0; }

extern "C" int AscendCPyInterfaceGetTilingDefInfo(const char* name, char* out, size_t) {
    for (int i = 0; i < count; ++i) {
        if (strcmp(names[i], name)) continue;
        char type[64], field[64];
        int kind, read;
        out += sprintf(out, "{\"fields\": [");
        for (const char* at = layouts[i]; sscanf(at, "%d %63s %63s%n", &kind, type, field, &read) == 3; at += read) {
            out += sprintf(out, "%s{\"classType\": \"%d\", \"%s\": \"%s\", \"name\": \"%s\"}",
                           at == layouts[i] ? "" : ", ", kind, kind == 2 ? "structType" : "dtype", type, field);
        }
        sprintf(out, "]}");
        return 1;
    }
    return 0;
}
