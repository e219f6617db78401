/* A VA driver that only lists profiles, so that the real vainfo can run without a GPU.
 *
 *   FAKE_VA_PROFILES  "profile:entrypoint,..." in the numbers of va.h: 7:1 is H264High with VLD
 *   FAKE_VA_VENDOR    the text after "Driver version:"
 *   FAKE_VA_MODE      fail, hang or crash while initialising
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <va/va_backend.h>

/* Video processing; H264Main, HEVCMain10, VP9Profile0 and AV1Profile0 decode; H264High and HEVCMain both ways. */
#define DEFAULT_PROFILES "-1:10,6:1,7:1,7:6,7:8,17:1,17:6,18:1,19:1,32:1"
#define MAX_PAIRS 64

static struct {
    int profile, entrypoint;
} pairs[MAX_PAIRS];
static int pair_count;

static const char *setting(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value ? value : fallback;
}

static void read_pairs(const char *text) {
    for (pair_count = 0; pair_count < MAX_PAIRS; pair_count++) {
        int length;
        if (sscanf(text, "%d:%d%n", &pairs[pair_count].profile, &pairs[pair_count].entrypoint, &length) != 2)
            break;
        text += length;
        if (*text == ',')
            text++;
    }
}

static VAStatus unimplemented(void) { return VA_STATUS_ERROR_UNIMPLEMENTED; }

static VAStatus terminate(VADriverContextP context) { return VA_STATUS_SUCCESS; }

static VAStatus query_profiles(VADriverContextP context, VAProfile *profiles, int *count) {
    *count = 0;
    for (int i = 0; i < pair_count; i++) {
        int seen = 0;
        while (seen < *count && profiles[seen] != pairs[i].profile)
            seen++;
        if (seen == *count)
            profiles[(*count)++] = pairs[i].profile;
    }
    return VA_STATUS_SUCCESS;
}

static VAStatus query_entrypoints(VADriverContextP context, VAProfile profile, VAEntrypoint *entrypoints, int *count) {
    *count = 0;
    for (int i = 0; i < pair_count; i++)
        if (pairs[i].profile == profile)
            entrypoints[(*count)++] = pairs[i].entrypoint;
    return *count ? VA_STATUS_SUCCESS : VA_STATUS_ERROR_UNSUPPORTED_PROFILE;
}

static VAStatus get_attributes(VADriverContextP context, VAProfile profile, VAEntrypoint entrypoint,
                               VAConfigAttrib *attributes, int count) {
    for (int i = 0; i < count; i++)
        attributes[i].value =
            attributes[i].type == VAConfigAttribRTFormat ? VA_RT_FORMAT_YUV420 : VA_ATTRIB_NOT_SUPPORTED;
    return VA_STATUS_SUCCESS;
}

/* libva looks the entry point up by a name that holds its version. The second macro expands the numbers. */
#define JOIN_INIT_NAME(major, minor) __vaDriverInit_##major##_##minor
#define INIT_NAME(major, minor) JOIN_INIT_NAME(major, minor)

VAStatus INIT_NAME(VA_MAJOR_VERSION, VA_MINOR_VERSION)(VADriverContextP context) {
    const char *mode = setting("FAKE_VA_MODE", "");
    if (!strcmp(mode, "fail"))
        return VA_STATUS_ERROR_OPERATION_FAILED;
    if (!strcmp(mode, "crash"))
        abort();
    while (!strcmp(mode, "hang"))
        pause();

    read_pairs(setting("FAKE_VA_PROFILES", DEFAULT_PROFILES));
    context->str_vendor = setting("FAKE_VA_VENDOR", "Test VA driver 1.0");
    context->version_major = VA_MAJOR_VERSION;
    context->version_minor = VA_MINOR_VERSION;
    context->max_profiles = context->max_entrypoints = MAX_PAIRS;
    context->max_attributes = context->max_display_attributes = 1;
    context->max_image_formats = context->max_subpic_formats = 1;

    /* libva rejects a driver that leaves a required function unset. */
    void **functions = (void **)context->vtable;
    for (size_t i = 0; i < sizeof *context->vtable / sizeof *functions; i++)
        functions[i] = (void *)unimplemented;
    context->vtable->vaTerminate = terminate;
    context->vtable->vaQueryConfigProfiles = query_profiles;
    context->vtable->vaQueryConfigEntrypoints = query_entrypoints;
    context->vtable->vaGetConfigAttributes = get_attributes;
    return VA_STATUS_SUCCESS;
}
