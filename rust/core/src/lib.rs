//! The core of rowdeal.
