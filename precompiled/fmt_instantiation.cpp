#include "precompiled/common.h"

// libfmt exports this instantiation too, but GCC and Clang mangle its name differently.
#if FMT_VERSION / 100 == 901
template void fmt::detail::vformat_to<char>(fmt::detail::buffer<char>&, fmt::string_view,
                                            fmt::format_args, fmt::detail::locale_ref);
#endif
