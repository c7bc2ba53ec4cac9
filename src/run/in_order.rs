//! Running some work a few at a time, with the results in the order of the work.

use std::rc::Rc;

use futures_util::Stream;
use futures_util::stream::FuturesOrdered;
use tokio::sync::Semaphore;

/// Runs `at_once` of these at a time. The next starts as soon as any ends. With `buffered` it would
/// wait for the oldest, and one slow launch would leave the other cores idle.
pub fn in_order<F: Future>(
    work: impl IntoIterator<Item = F>,
    at_once: usize,
) -> impl Stream<Item = F::Output> {
    let places = Rc::new(Semaphore::new(at_once));
    let in_its_turn = |one: F| {
        let places = places.clone();
        async move {
            let _place = places.acquire().await;
            one.await
        }
    };
    work.into_iter()
        .map(in_its_turn)
        .collect::<FuturesOrdered<_>>()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures_util::{FutureExt, StreamExt};
    use tokio::sync::Notify;

    use super::*;

    #[test]
    fn later_work_passes_a_slow_one_within_the_limit_and_results_keep_their_order() {
        let (started, ends) = (RefCell::new(Vec::new()), [(); 4].map(|()| Notify::new()));
        let work = (0..4).map(async |number| {
            started.borrow_mut().push(number);
            ends[number].notified().await;
            number
        });
        let mut results = Box::pin(in_order(work, 2).collect::<Vec<_>>());
        // A wake-up makes the stream hand control back, so it takes a few polls to come to rest.
        let mut settle = || (0..10).find_map(|_| results.as_mut().now_or_never());
        assert_eq!(settle(), None);
        assert_eq!(*started.borrow(), [0, 1]);
        ends[1].notify_one();
        assert_eq!(settle(), None);
        assert_eq!(*started.borrow(), [0, 1, 2]);
        ends.iter().for_each(Notify::notify_one);
        assert_eq!(settle(), Some(vec![0, 1, 2, 3]));
    }
}
