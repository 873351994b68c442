// A shared library. The labels are mangled names, so that no C++ or Rust compiler is needed.

#define SPIN(rounds) for (volatile long round = 0; round < (rounds); round++)

static void cpp_method(long rounds) __asm__("_ZN5cache5TableImfE4findEl");
static void cpp_method(long rounds) { SPIN(rounds); }

static void rust_function(long rounds) __asm__("_ZN6loader5batch17h0123456789abcdefE");
static void rust_function(long rounds) { SPIN(rounds); }

void library_entry(long rounds) {
    cpp_method(rounds);
    rust_function(rounds);
    SPIN(rounds);
}
