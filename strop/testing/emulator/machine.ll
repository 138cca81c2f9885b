; The emulator's native half: threads as fibers, and the check of every load and store.
; machine.py owns the memory that @machine points to, and mirrors these types.

%machine = type {
  i64, i64,      ; the running thread and block
  ptr, ptr,      ; the kernel and its parameters
  ptr, ptr, ptr, ; per thread: its context (the scheduler's comes last), its state, its mailbox
  i64, i64, ptr, ; device memory: its start, its size, a state per byte
  i64, i64, ptr, ; shared memory: its start, its size, the last write and read of each byte
  i64,           ; the number of barriers that the block has passed, from 1 on
  i64, i64, i64  ; the first fault, its address and its thread
}
@machine = global %machine zeroinitializer
@nowhere = internal global [256 x i8] zeroinitializer, align 64

declare i32 @setcontext(ptr)
declare void @makecontext(ptr, ptr, i32, ...)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

define internal ptr @field(i32 %number) alwaysinline {
  %address = getelementptr i64, ptr @machine, i32 %number
  ret ptr %address
}
define internal i64 @word(i32 %number) alwaysinline {
  %address = call ptr @field(i32 %number)
  %value = load i64, ptr %address
  ret i64 %value
}
; The address of a thread's entry in one of the per-thread arrays.
define internal ptr @entry(i32 %array, i64 %bytes, i64 %thread) alwaysinline {
  %address = call ptr @field(i32 %array)
  %start = load ptr, ptr %address
  %offset = mul i64 %bytes, %thread
  %entry = getelementptr i8, ptr %start, i64 %offset
  ret ptr %entry
}

; Leave one fiber for another. A ucontext_t only starts it, as swapcontext would cost a system call
; each time. The jmp_buf lies behind it.
define internal void @switch(ptr %from, ptr %to, i1 %starts) noinline {
  %saved = getelementptr i8, ptr %from, i64 $jump_offset
  %jumped = call i32 @_setjmp(ptr %saved) returns_twice
  %is_back = icmp ne i32 %jumped, 0
  br i1 %is_back, label %back, label %leave
leave:
  br i1 %starts, label %start, label %continue
start:
  call i32 @setcontext(ptr %to)
  unreachable
continue:
  %target = getelementptr i8, ptr %to, i64 $jump_offset
  call void @_longjmp(ptr %target, i32 1)
  unreachable
back:
  ret void
}

define ptr @mailbox() {
  %thread = call i64 @word(i32 0)
  %mailbox = call ptr @entry(i32 6, i64 $mailbox_bytes, i64 %thread)
  ret ptr %mailbox
}

; Stop the running thread in this state, until the scheduler resumes it.
define void @pause(i32 %state) {
  %thread = call i64 @word(i32 0)
  %own = call ptr @entry(i32 5, i64 4, i64 %thread)
  store i32 %state, ptr %own
  %context = call ptr @entry(i32 4, i64 $context_bytes, i64 %thread)
  %scheduler = call ptr @entry(i32 4, i64 $context_bytes, i64 $threads)
  call void @switch(ptr %context, ptr %scheduler, i1 false)
  ret void
}

define internal void @run_kernel() {
  %kernel_field = call ptr @field(i32 2)
  %kernel = load ptr, ptr %kernel_field
  %parameters_field = call ptr @field(i32 3)
  %parameters = load ptr, ptr %parameters_field
  call void %kernel(ptr %parameters)
  ret void
}

define internal void @fiber() {
  call void @run_kernel()
  call void @pause(i32 0)
  unreachable
}

; Run each thread of a block from its start: as a fiber if it may pause, and else to its end.
define void @start(i1 zeroext %pauses) {
entry:
  br label %next
next:
  %thread = phi i64 [0, %entry], [%following, %done]
  store i64 %thread, ptr @machine
  br i1 %pauses, label %as_fiber, label %directly
as_fiber:
  %context = call ptr @entry(i32 4, i64 $context_bytes, i64 %thread)
  %scheduler = call ptr @entry(i32 4, i64 $context_bytes, i64 $threads)
  call void (ptr, ptr, i32, ...) @makecontext(ptr %context, ptr @fiber, i32 0)
  call void @switch(ptr %scheduler, ptr %context, i1 true)
  br label %done
directly:
  call void @run_kernel()
  br label %done
done:
  %following = add i64 %thread, 1
  %more = icmp ult i64 %following, $threads
  br i1 %more, label %next, label %out
out:
  ret void
}

; Let each thread that is paused in this state run on.
define void @resume(i32 %state) {
entry:
  br label %next
next:
  %thread = phi i64 [0, %entry], [%following, %done]
  %own = call ptr @entry(i32 5, i64 4, i64 %thread)
  %current = load i32, ptr %own
  %wanted = icmp eq i32 %current, %state
  br i1 %wanted, label %switch, label %done
switch:
  store i64 %thread, ptr @machine
  %context = call ptr @entry(i32 4, i64 $context_bytes, i64 %thread)
  %scheduler = call ptr @entry(i32 4, i64 $context_bytes, i64 $threads)
  call void @switch(ptr %scheduler, ptr %context, i1 false)
  br label %done
done:
  %following = add i64 %thread, 1
  %more = icmp ult i64 %following, $threads
  br i1 %more, label %next, label %out
out:
  ret void
}

; Return a fault's number, or 0. A byte's state is 0 outside any allocation, 1 until it is
; written, and then 2.
define internal i64 @touch_device(i64 %offset, i64 %bytes, i1 %writes) {
entry:
  br label %next
next:
  %byte = phi i64 [%offset, %entry], [%following, %fine]
  %size = call i64 @word(i32 8)
  %mapped = icmp ult i64 %byte, %size
  br i1 %mapped, label %look, label %outside
look:
  %address = call ptr @entry(i32 9, i64 1, i64 %byte)
  %state = load i8, ptr %address
  switch i8 %state, label %fine [i8 0, label %outside  i8 1, label %fresh]
fresh:
  br i1 %writes, label %mark, label %unwritten
mark:
  store i8 2, ptr %address
  br label %fine
fine:
  %following = add i64 %byte, 1
  %done = sub i64 %following, %offset
  %more = icmp ult i64 %done, %bytes
  br i1 %more, label %next, label %out
out:
  ret i64 0
outside:
  ret i64 $OUT_OF_BOUNDS
unwritten:
  ret i64 $UNWRITTEN
}

; A stamp is (barriers passed << 10) | thread, and 1023 stands for several readers. Two threads
; race if one of them writes and no barrier lies between.
define internal i64 @touch_shared(i64 %offset, i64 %bytes, i1 %writes) {
entry:
  %end = add i64 %offset, %bytes
  %size = call i64 @word(i32 11)
  %thread = call i64 @word(i32 0)
  %barriers = call i64 @word(i32 13)
  %phase = shl i64 %barriers, 10
  %wide = or i64 %phase, %thread
  %me = trunc i64 %wide to i32
  %earliest = and i32 %me, -1024
  %several = or i32 %me, 1023
  %inside = icmp ule i64 %end, %size
  br i1 %inside, label %next, label %outside
next:
  %byte = phi i64 [%offset, %entry], [%following, %fine]
  %last_write = call ptr @entry(i32 12, i64 8, i64 %byte)
  %last_read = getelementptr i32, ptr %last_write, i64 1
  %writer = load i32, ptr %last_write
  %reader = load i32, ptr %last_read
  %written_now = icmp uge i32 %writer, %earliest
  %another_writer = icmp ne i32 %writer, %me
  %being_written = and i1 %written_now, %another_writer
  %read_now = icmp uge i32 %reader, %earliest
  %another_reader = icmp ne i32 %reader, %me
  %being_read = and i1 %read_now, %another_reader
  %spoils_read = and i1 %being_read, %writes
  %races = or i1 %being_written, %spoils_read
  br i1 %races, label %race, label %safe
safe:
  br i1 %writes, label %write, label %read
write:
  store i32 %me, ptr %last_write
  br label %fine
read:
  %readers = select i1 %being_read, i32 %several, i32 %me
  store i32 %readers, ptr %last_read
  %never = icmp eq i32 %writer, 0
  br i1 %never, label %unwritten, label %fine
fine:
  %following = add i64 %byte, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %next, label %out
out:
  ret i64 0
outside:
  ret i64 $OUT_OF_BOUNDS
unwritten:
  ret i64 $UNWRITTEN_SHARED
race:
  ret i64 $RACE
}

; Return the address for an access to use. After a fault that is a harmless one.
define ptr @checked(ptr %pointer, i64 %bytes, i64 %alignment, i1 zeroext %writes) {
entry:
  %address = ptrtoint ptr %pointer to i64
  %excess = urem i64 %address, %alignment
  %aligned = icmp eq i64 %excess, 0
  br i1 %aligned, label %locate, label %judge
locate:
  %shared_start = call i64 @word(i32 10)
  %shared_offset = sub i64 %address, %shared_start
  %is_shared = icmp ult i64 %shared_offset, $shared_bytes
  br i1 %is_shared, label %shared, label %device
shared:
  %shared_fault = call i64 @touch_shared(i64 %shared_offset, i64 %bytes, i1 %writes)
  br label %judge
device:
  %device_start = call i64 @word(i32 7)
  %device_offset = sub i64 %address, %device_start
  %device_fault = call i64 @touch_device(i64 %device_offset, i64 %bytes, i1 %writes)
  br label %judge
judge:
  %fault = phi i64 [$MISALIGNED, %entry], [%shared_fault, %shared], [%device_fault, %device]
  %fine = icmp eq i64 %fault, 0
  br i1 %fine, label %allow, label %refuse
allow:
  ret ptr %pointer
refuse:
  %earlier = call i64 @word(i32 14)
  %is_first = icmp eq i64 %earlier, 0
  br i1 %is_first, label %record, label %divert
record:
  %fault_field = call ptr @field(i32 14)
  store i64 %fault, ptr %fault_field
  %address_field = call ptr @field(i32 15)
  store i64 %address, ptr %address_field
  %thread = call i64 @word(i32 0)
  %thread_field = call ptr @field(i32 16)
  store i64 %thread, ptr %thread_field
  br label %divert
divert:
  ret ptr @nowhere
}
