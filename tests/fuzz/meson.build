# One target for each NAME.c with its seeds/NAME. They link only in the build that scripts/fuzz sets up with
# clang. Any other build merely describes them, for clang-tidy and editors.
fuzz_library = static_library('fuzz', 'fuzz.c', include_directories: [src_include, support_include],
        build_by_default: false)

foreach name : [
        'cgi',
        'chunks',
        'config',
        'container',
        'control',
        'fastcgi',
        'form',
        'htaccess',
        'lease',
        'range',
        'request',
        'response',
        'target',
]
        executable('fuzz-' + name, name + '.c',
                dependencies: [support, api],
                link_with: fuzz_library,
                link_args: '-fsanitize=fuzzer',
                build_by_default: false)
endforeach
