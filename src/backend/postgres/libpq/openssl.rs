//! Sets OpenSSL up for libpq.
//!
//! libpq accepts a host's name in a certificate's common name. OpenSSL 4 holds that name to the issuer's name
//! constraints only when asked, and libpq does not ask. An authority that is limited to one domain could
//! then vouch for any host, so we ask, in libpq's TLS contexts and in no others of the program.

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::ptr;
use std::sync::Once;

use openssl_sys as ssl;

const VERSION_4: std::ffi::c_ulong = 0x4000_0000;

thread_local! {
    static IN_LIBPQ: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call that may make a connection.
pub(super) fn prepared<T>(connect: impl FnOnce() -> T) -> T {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        // This also keeps OpenSSL from freeing its state at exit, when another thread may still be connecting.
        ssl::init();
        // SAFETY: the callback is a plain function that never unwinds.
        unsafe {
            if ssl::OpenSSL_version_num() >= VERSION_4 {
                ssl::SSL_CTX_get_ex_new_index(0, ptr::null_mut(), Some(on_new_context), None, None);
            }
        }
    });
    IN_LIBPQ.set(true);
    let result = connect();
    IN_LIBPQ.set(false);
    result
}

unsafe extern "C" fn on_new_context(
    context: *mut c_void,
    _: *mut c_void,
    _: *mut ssl::CRYPTO_EX_DATA,
    _: c_int,
    _: c_long,
    _: *mut c_void,
) {
    // SAFETY: OpenSSL passes the context that it is making, and the parameters are checked for null.
    unsafe {
        let checks = ssl::SSL_CTX_get0_param(context.cast());
        if IN_LIBPQ.get() && !checks.is_null() {
            ssl::X509_VERIFY_PARAM_set_hostflags(checks, ssl::X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT);
        }
    }
}
