//! Making a copy, and running code in it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::arena::MAX_COPIES;
use crate::jump::{self, DISTANCE};
use crate::template::Template;
use crate::weak::weak;
use crate::{Error, Single, debugger, load, original_address, written};

static TEMPLATE: Single<OnceLock<Result<Template, Error>>> = Single::new(OnceLock::new());
/// How many copies there are.
static COPIES: Single<AtomicUsize> = Single::new(AtomicUsize::new(0));
/// The slot of the first.
static FIRST_SLOT: Single<AtomicUsize> = Single::new(AtomicUsize::new(0));
/// The distance of the image that has the common statics.
static LAST_TO_RUN: Single<AtomicUsize> = Single::new(AtomicUsize::new(0));
static RETIRED: Single<Mutex<Vec<Image>>> = Single::new(Mutex::new(Vec::new()));

/// The original executable, or a copy of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Image {
    distance: usize,
}

/// Does now the part of making copies that is done once, so that forked processes need not each.
///
/// # Safety
/// No other thread runs meanwhile.
pub unsafe fn prepare() {
    // SAFETY: as the caller promises, and it is called once.
    TEMPLATE.get_or_init(|| unsafe { Template::build() });
}

/// The paths of the statics in `module`, or below it, that any copy has changed.
pub fn written_statics(module: &str) -> Vec<String> {
    let distances: Vec<_> = Image::copies().map(|copy| copy.distance).collect();
    template().map_or(Vec::new(), |template| written::list(template, &distances, module))
}

/// The original's address for one in a static that goes from image to image, and otherwise `address`.
/// A thread may be stopped while it holds a lock there, and its waiters must all name that alike.
pub fn common_address(address: usize) -> usize {
    let original = original_address(address);
    let is_common =
        |template: &Template| template.handed_over.iter().any(|it| it.contains(&original));
    if original != address && template().is_some_and(is_common) { original } else { address }
}

fn template() -> Option<&'static Template> {
    TEMPLATE.get()?.as_ref().ok()
}

impl Image {
    /// The executable as the system loaded it.
    pub const ORIGINAL: Image = Image { distance: 0 };

    /// Makes a copy with fresh statics. Its [constructors](Image::construct) have yet to run. For
    /// the first, `placement` is any number, and chooses the addresses of all.
    ///
    /// # Safety
    /// From now on one thread at a time runs in this process, and each switch between threads is
    /// followed by [`Image::take_over`].
    pub unsafe fn load(placement: u64) -> Result<Image, Error> {
        // SAFETY: as the caller promises. The caller's own code may be what is moved.
        Image::ORIGINAL.run(|| unsafe { Image::load_in_original(placement) })
    }

    /// # Safety
    /// As for [`Image::load`].
    unsafe fn load_in_original(placement: u64) -> Result<Image, Error> {
        // SAFETY: as the caller promises.
        unsafe { prepare() };
        let template = TEMPLATE.wait().as_ref().map_err(Error::clone)?;
        match COPIES.load(Relaxed) {
            0 => FIRST_SLOT.store(placement as usize % MAX_COPIES, Relaxed),
            MAX_COPIES => return Err(Error::TooMany),
            _ => {}
        }
        let image = Image::numbered(template, COPIES.load(Relaxed));
        // SAFETY: the slot is reserved, and has not been used.
        unsafe {
            match RETIRED.lock().unwrap().pop() {
                Some(retired) => load::take_code(template, retired.distance, image.distance)?,
                None => load::code(template, image.distance)?,
            }
            load::data(template, image.distance)?;
        }
        COPIES.fetch_add(1, Relaxed);
        debugger::announce(&template.executable, image.distance);
        Ok(image)
    }

    fn numbered(template: &Template, number: usize) -> Image {
        let slot = (FIRST_SLOT.load(Relaxed) + number) % MAX_COPIES;
        Image { distance: template.arena.distance(slot) }
    }

    /// Every copy so far.
    fn copies() -> impl Iterator<Item = Image> {
        (0..COPIES.load(Relaxed)).filter_map(|number| Some(Image::numbered(template()?, number)))
    }

    /// The place in this image that matches `address`, which is in any image.
    #[inline(always)]
    fn address(self, address: usize) -> usize {
        original_address(address).wrapping_add(self.distance)
    }

    /// Says that this copy's process is over, so that the next copy may have its page tables. It
    /// can still be used, as if it had just been mapped.
    pub fn retire(self) {
        // A debugger's breakpoints would move along.
        if self != Image::ORIGINAL && !debugger::is_attached() {
            RETIRED.lock().unwrap().push(self);
        }
    }

    /// Runs a copy's constructors, which is also how its `std` learns of the program's arguments.
    ///
    /// # Safety
    /// It is called once, on a thread of this copy, before any other of its code.
    pub unsafe fn construct(self, arguments: Vec<CString>) {
        type Constructor = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);
        unsafe extern "C" {
            static environ: *const *const c_char;
        }
        let count = arguments.len() as c_int;
        let strings = arguments.into_iter().map(|argument| argument.into_raw().cast_const());
        let list = strings.chain([ptr::null()]).collect::<Vec<_>>().leak();
        for &constructor in template().iter().flat_map(|template| &template.constructors) {
            // SAFETY: glibc calls constructors with these arguments, which last for good.
            unsafe {
                let constructor: Constructor = std::mem::transmute(self.address(constructor));
                constructor(count, list.as_ptr(), environ);
            }
        }
    }

    /// The calling thread's.
    #[inline(always)]
    pub fn current() -> Image {
        Image { distance: DISTANCE.get() }
    }

    /// Runs `f` in this image, which is the calling thread's meanwhile.
    #[inline]
    pub fn run<R>(self, f: impl FnOnce() -> R) -> R {
        struct Restore(Image);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.enter();
            }
        }
        let _restore = match Image::current() {
            outer if outer == self => return f(),
            outer => Restore(outer),
        };
        self.enter();
        let (mut f, mut result) = (Some(f), None);
        // A call through a vtable goes through a thunk.
        black_box::<&mut dyn FnMut()>(&mut || result = f.take().map(|f| f()))();
        result.expect("it has been called")
    }

    fn enter(self) {
        DISTANCE.set(self.distance);
        self.take_over();
    }

    /// Fetches the statics that all images have in common from the one that ran last. To be called
    /// on the current image, after every switch of threads.
    #[inline]
    pub fn take_over(self) {
        let last = LAST_TO_RUN.load(Relaxed);
        if last == self.distance {
            return;
        }
        LAST_TO_RUN.store(self.distance, Relaxed);
        for place in template().map_or(&[][..], |template| &template.handed_over) {
            let from = place.start.wrapping_add(last) as *const c_void;
            let to = place.start.wrapping_add(self.distance) as *mut c_void;
            // SAFETY: the two are the same static, and where there are copies threads take turns.
            unsafe { libc::memcpy(to, from, place.end - place.start) };
        }
    }

    /// Makes the function pointers that lie directly in `value` lead to this image.
    ///
    /// Types cannot be seen, so it goes by value: any word that is the address of a function.
    pub fn adopt<T>(self, value: &mut T) {
        unsafe extern "C" {
            safe fn _Unwind_FindEnclosingFunction(address: usize) -> usize;
        }
        let Some(template) = template().filter(|_| align_of::<T>() >= align_of::<usize>()) else {
            return;
        };
        let start = ptr::from_mut(value).expose_provenance();
        let (mut place, end, code) = (start, start + size_of::<T>(), &template.code);
        while place < end {
            // SAFETY: the word is part of `value`, and is only replaced by the same function.
            unsafe {
                let function = original_address(jump::read_frozen(place));
                if code.start <= function
                    && function < code.end
                    && _Unwind_FindEnclosingFunction(function + 1) == function
                {
                    *(place as *mut usize) = self.address(function);
                }
            }
            place += size_of::<usize>();
        }
    }
}

weak!(sim_coverage_writer = "__llvm_profile_write_file": extern "C" fn() -> c_int);

/// Saves what `-C instrument-coverage` has counted in all images, for a process that ends without
/// `exit`. Without that option it does nothing.
pub fn write_coverage() {
    let Some(write) = sim_coverage_writer else { return };
    let section = template().and_then(|t| t.executable.section_named(c"__llvm_prf_cnts"));
    for copy in Image::copies() {
        for counter in section.clone().unwrap_or_default().step_by(size_of::<u64>()) {
            // SAFETY: the section holds such counters, and with copies no other thread runs.
            unsafe { *(counter as *mut u64) += ptr::replace(copy.address(counter) as _, 0u64) };
        }
    }
    write();
}
