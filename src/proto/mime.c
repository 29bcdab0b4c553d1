/* Media types by file name. The table is built in, so that waking reads no /etc/mime.types. */
#include "proto/mime.h"

#include "base/macro.h"

#define TEXT(subtype) "text/" subtype "; charset=utf-8"

typedef struct MediaType {
        const char *extension, *type;
} MediaType;

/* Sorted by extension. */
static const MediaType media_types[] = {
        { "7z", "application/x-7z-compressed" },
        { "aac", "audio/aac" },
        { "apk", "application/vnd.android.package-archive" },
        { "apng", "image/apng" },
        { "asc", TEXT("plain") },
        { "atom", "application/atom+xml" },
        { "avi", "video/x-msvideo" },
        { "avif", "image/avif" },
        { "bmp", "image/bmp" },
        { "bz2", "application/x-bzip2" },
        { "cjs", TEXT("javascript") },
        { "css", TEXT("css") },
        { "csv", TEXT("csv") },
        { "deb", "application/vnd.debian.binary-package" },
        { "doc", "application/msword" },
        { "docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document" },
        { "eot", "application/vnd.ms-fontobject" },
        { "epub", "application/epub+zip" },
        { "flac", "audio/flac" },
        { "geojson", "application/geo+json" },
        { "gif", "image/gif" },
        { "glb", "model/gltf-binary" },
        { "gltf", "model/gltf+json" },
        { "gz", "application/gzip" },
        { "heic", "image/heic" },
        { "htm", TEXT("html") },
        { "html", TEXT("html") },
        { "ico", "image/vnd.microsoft.icon" },
        { "ics", TEXT("calendar") },
        { "jar", "application/java-archive" },
        { "jpeg", "image/jpeg" },
        { "jpg", "image/jpeg" },
        { "js", TEXT("javascript") },
        { "json", "application/json" },
        { "jsonld", "application/ld+json" },
        { "jxl", "image/jxl" },
        { "log", TEXT("plain") },
        { "m3u8", "application/vnd.apple.mpegurl" },
        { "m4a", "audio/mp4" },
        { "m4s", "video/iso.segment" },
        { "m4v", "video/mp4" },
        { "map", "application/json" },
        { "md", TEXT("markdown") },
        { "mjs", TEXT("javascript") },
        { "mkv", "video/x-matroska" },
        { "mov", "video/quicktime" },
        { "mp3", "audio/mpeg" },
        { "mp4", "video/mp4" },
        { "mpd", "application/dash+xml" },
        { "mpeg", "video/mpeg" },
        { "mpg", "video/mpeg" },
        { "odp", "application/vnd.oasis.opendocument.presentation" },
        { "ods", "application/vnd.oasis.opendocument.spreadsheet" },
        { "odt", "application/vnd.oasis.opendocument.text" },
        { "oga", "audio/ogg" },
        { "ogg", "audio/ogg" },
        { "ogv", "video/ogg" },
        { "opus", "audio/ogg" },
        { "otf", "font/otf" },
        { "pdf", "application/pdf" },
        { "png", "image/png" },
        { "pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation" },
        { "rpm", "application/x-rpm" },
        { "rss", "application/rss+xml" },
        { "rtf", "application/rtf" },
        { "svg", "image/svg+xml" },
        { "svgz", "image/svg+xml" },
        { "tar", "application/x-tar" },
        { "tgz", "application/gzip" },
        { "tif", "image/tiff" },
        { "tiff", "image/tiff" },
        { "toml", "application/toml" },
        { "ts", "video/mp2t" },
        { "tsv", TEXT("tab-separated-values") },
        { "ttf", "font/ttf" },
        { "txt", TEXT("plain") },
        { "vcf", TEXT("vcard") },
        { "vtt", TEXT("vtt") },
        { "wasm", "application/wasm" },
        { "wav", "audio/wav" },
        { "webm", "video/webm" },
        { "webmanifest", "application/manifest+json" },
        { "webp", "image/webp" },
        { "woff", "font/woff" },
        { "woff2", "font/woff2" },
        { "xhtml", "application/xhtml+xml" },
        { "xls", "application/vnd.ms-excel" },
        { "xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" },
        { "xml", "application/xml" },
        { "xsl", "application/xslt+xml" },
        { "xz", "application/x-xz" },
        { "yaml", "application/yaml" },
        { "yml", "application/yaml" },
        { "zip", "application/zip" },
        { "zst", "application/zstd" },
};

static int compare_extension(const void *extension, const void *entry) {
        return strcasecmp(extension, ((const MediaType *) entry)->extension);
}

const char *mime_type(const char *path) {
        const char *dot = strrchr(path, '.');
        const MediaType *found = NULL;
        if (dot)
                found = bsearch(dot + 1, media_types, ELEMENTS(media_types), sizeof(MediaType),
                                compare_extension);
        return found ? found->type : MIME_UNKNOWN;
}

const char *mime_coding(const char *path) {
        const char *dot = strrchr(path, '.');
        return dot && strcaseeq(dot, ".svgz") ? "gzip" : NULL;
}
