/* Preloaded into vainfo on a machine without DRM. It answers the two libdrm calls that libva-drm makes, so that any
 * file passes for a render node. FAKE_DRM_DRIVER is the kernel driver's name, from which libva picks a VA driver. */
#include <stdlib.h>
#include <string.h>

enum { DRM_NODE_RENDER = 2 };

/* libdrm's drmVersion, repeated here so that its headers are not needed. */
struct drm_version {
    int major, minor, patchlevel;
    int name_length;
    char *name;
    int date_length;
    char *date;
    int description_length;
    char *description;
};

int drmGetNodeTypeFromFd(int fd) { return DRM_NODE_RENDER; }

/* The real drmFreeVersion frees the result and each of its strings. */
struct drm_version *drmGetVersion(int fd) {
    const char *driver = getenv("FAKE_DRM_DRIVER");
    struct drm_version *version = calloc(1, sizeof *version);
    version->name = strdup(driver ? driver : "fake");
    version->name_length = strlen(version->name);
    version->date = strdup("");
    version->description = strdup("");
    return version;
}
