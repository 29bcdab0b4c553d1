project('lull', 'c',
        version: '0.2.0',
        license: 'MIT',
        meson_version: '>= 0.61',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'sysconfdir=/etc'])

cc = meson.get_compiler('c')
add_project_arguments(
        '-D_GNU_SOURCE',
        '-D_FILE_OFFSET_BITS=64',
        '-DLULL_VERSION="@0@"'.format(meson.project_version()),
        '-DLULL_SYSCONFDIR="@0@"'.format(get_option('prefix') / get_option('sysconfdir')),
        cc.get_supported_arguments(
                '-Wno-unused-parameter',
                '-Wformat=2',
                '-Wmissing-prototypes',
                '-Wshadow',
                '-Wstrict-prototypes',
                '-Wvla',
                '-fstack-protector-strong',
        ),
        language: 'c')

libsystemd = dependency('libsystemd', version: '>= 249')
libmicrohttpd = dependency('libmicrohttpd', version: '>= 0.9.75')

# A parent project gets the library and nothing else.
if meson.is_subproject()
        subdir('src')
        subdir_done()
endif

subdir('units')
subdir('tmpfiles')
subdir('selinux')
subdir('src')
subdir('man')
subdir('completion')
subdir('bench/programs')

if get_option('tests').allowed()
        subdir('tests/support')
        subdir('tests/fuzz')
        subdir('tests/library')
        subdir('tests/unit')
endif
