; OpenCL in the shape of CUDA's driver API, so that the launcher, Python and C libraries drive it
; with the code that they have for that. `strop_cl_<role>` takes what CUDA's function for the role
; does. opencl.py fills in the names that start with a dollar, and defines each `@cl...` function
; as a jump to the driver's.
;
; Memory is Intel's unified shared memory (USM), whose addresses a host program can add offsets to.
; A stream is a command queue, and the stream 0 is the context's own.

; A device with its OpenCL context, the queue for the stream 0, and its platform's USM functions.
%cl.context = type {ptr, ptr, ptr, [$usm_count x ptr]}
; What `load` takes: the device's attributes that the code needs, the code's bytes, and the code.
%cl.image = type {i64, i64, i64, i64, i64, i8}
; A kernel, the one before it, its number of words, and a mutex. Its arguments are part of it.
%cl.kernel = type {ptr, ptr, i64, [8 x i64]}

@cl.once = internal global i64 0
@cl.key = internal global i32 0 ; of each thread's stack
@cl.process = internal global i32 0 ; which has started the driver
@cl.start_status = internal global i32 0
@cl.functions = internal global [$core_count x ptr] zeroinitializer
@cl.build_log = internal global [900 x i8] zeroinitializer ; of the last build that failed

declare ptr @dlopen(ptr, i32)
declare ptr @dlsym(ptr, ptr)
declare i32 @getpid()
declare ptr @memmem(ptr, i64, ptr, i64)
declare i64 @strlen(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)

; Starting -----------------------------------------------------------------------------------------

define internal void @cl.start() {
entry:
  call i32 @pthread_key_create(ptr @cl.key, ptr null)
  %process = call i32 @getpid()
  store i32 %process, ptr @cl.process
  %loader = call ptr @dlopen(ptr @cl.loader, i32 2)
  %is_missing = icmp eq ptr %loader, null
  br i1 %is_missing, label %refuse, label %each
each:
  %n = phi i64 [0, %entry], [%following, %found]
  %name = call ptr @follow(ptr @cl.core_names, i64 %n)
  %function = call ptr @dlsym(ptr %loader, ptr %name)
  %is_absent = icmp eq ptr %function, null
  br i1 %is_absent, label %refuse, label %found
found:
  call void @point(ptr @cl.functions, i64 %n, ptr %function)
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, $core_count
  br i1 %more, label %each, label %out, !llvm.loop !0
refuse:
  store i32 $NO_LOADER, ptr @cl.start_status
  br label %out
out:
  ret void
}

; A driver's threads do not survive `fork`, and a child would wait for them for ever.
define i32 @strop_cl_initialize() noinline {
  call i32 @pthread_once(ptr @cl.once, ptr @cl.start)
  %starter = load i32, ptr @cl.process
  %process = call i32 @getpid()
  %is_child = icmp ne i32 %process, %starter
  %started = load i32, ptr @cl.start_status
  %status = select i1 %is_child, i32 $FORKED, i32 %started
  ret i32 %status
}

; Stands for the roles that have nothing to do, and whose result stays 0.
define i32 @strop_cl_nothing() {
  ret i32 0
}

define i32 @strop_cl_error_name(i32 %status, ptr %result) {
entry:
  br label %each
each:
  %n = phi i64 [0, %entry], [%following, %each]
  %place = getelementptr i32, ptr @cl.statuses, i64 %n
  %known = load i32, ptr %place
  %following = add i64 %n, 1
  %is_it = icmp eq i32 %known, %status
  %is_last = icmp eq i64 %following, $status_count
  %stops = or i1 %is_it, %is_last
  br i1 %stops, label %out, label %each, !llvm.loop !0
out:
  %name = call ptr @follow(ptr @cl.status_names, i64 %n)
  %has_log = icmp eq i32 %status, $CL_BUILD_PROGRAM_FAILURE
  %text = select i1 %has_log, ptr @cl.build_log, ptr %name
  %answer = select i1 %is_it, ptr %text, ptr null
  store ptr %answer, ptr %result
  %is_unknown = xor i1 %is_it, true
  %failed = zext i1 %is_unknown to i32
  ret i32 %failed
}

; Devices ------------------------------------------------------------------------------------------

; Return a property that is one number, or 0.
define internal i64 @cl.number(ptr %device, i32 %which) noinline {
  %result = alloca i64
  store i64 0, ptr %result
  call i32 @clGetDeviceInfo(ptr %device, i32 %which, i64 8, ptr %result, ptr null)
  %number = load i64, ptr %result
  ret i64 %number
}

define internal i64 @cl.bytes(ptr %device, i32 %which) noinline {
  %result = alloca i64
  store i64 0, ptr %result
  call i32 @clGetDeviceInfo(ptr %device, i32 %which, i64 0, ptr null, ptr %result)
  %bytes = load i64, ptr %result
  ret i64 %bytes
}

; Return whether a property that is a text or a list has these bytes in it.
define internal i1 @cl.mentions(ptr %device, i32 %which, ptr %part, i64 %length) noinline {
  %bytes = call i64 @cl.bytes(ptr %device, i32 %which)
  %whole = alloca i8, i64 %bytes, align 8
  call void @llvm.memset.p0.i64(ptr %whole, i8 0, i64 %bytes, i1 false)
  call i32 @clGetDeviceInfo(ptr %device, i32 %which, i64 %bytes, ptr %whole, ptr null)
  %found = call ptr @memmem(ptr %whole, i64 %bytes, ptr %part, i64 %length)
  %is_there = icmp ne ptr %found, null
  ret i1 %is_there
}

define internal i1 @cl.says(ptr %device, i32 %which, ptr %text) noinline {
  %length = call i64 @strlen(ptr %text)
  %is_there = call i1 @cl.mentions(ptr %device, i32 %which, ptr %text, i64 %length)
  ret i1 %is_there
}

; Return the size if the device has subgroups of it, and else 0.
define internal i64 @cl.subgroup(ptr %device, i64 %size) noinline {
  %word = alloca i64
  store i64 %size, ptr %word
  %is_there = call i1 @cl.mentions(ptr %device, i32 $CL_DEVICE_SUB_GROUP_SIZES_INTEL, ptr %word,
                                   i64 8)
  %answer = select i1 %is_there, i64 %size, i64 0
  ret i64 %answer
}

; Return the sum of those of `SpirvArch.SUBGROUPS` that the device has.
define internal i64 @cl.subgroups(ptr %device) noinline {
  %small = call i64 @cl.subgroup(ptr %device, i64 16)
  %medium = call i64 @cl.subgroup(ptr %device, i64 32)
  %large = call i64 @cl.subgroup(ptr %device, i64 64)
  %two = or i64 %small, %medium
  %all = or i64 %two, %large
  ret i64 %all
}

; Return the number from 1 on of the last of `opencl.NEEDS` that the device lacks, or 0.
define internal i64 @cl.lack(ptr %device) noinline {
  %threads = call i64 @cl.number(ptr %device, i32 $CL_DEVICE_MAX_WORK_GROUP_SIZE)
  %has_blocks = icmp uge i64 %threads, $threads
  %sizes = call i64 @cl.subgroups(ptr %device)
  %has_subgroups = icmp ne i64 %sizes, 0
  %has_usm = call i1 @cl.says(ptr %device, i32 $CL_DEVICE_EXTENSIONS, ptr @cl.usm)
  ; Only shuffles need version 1.3. Intel's older drivers take them, though they claim only 1.2.
  %has_il = call i1 @cl.says(ptr %device, i32 $CL_DEVICE_IL_VERSION, ptr @cl.spirv)
  %has_shuffles = call i1 @cl.says(ptr %device, i32 $CL_DEVICE_EXTENSIONS, ptr @cl.shuffles)
  %has_spirv = and i1 %has_il, %has_shuffles
  %first = select i1 %has_blocks, i64 0, i64 1
  %second = select i1 %has_subgroups, i64 %first, i64 2
  %third = select i1 %has_usm, i64 %second, i64 3
  %fourth = select i1 %has_spirv, i64 %third, i64 4
  ret i64 %fourth
}

; Add the devices of some types on every platform to a list of `count`, and return the new count.
define internal i64 @cl.add_devices(ptr %list, i64 %count, i64 %types) noinline {
entry:
  %platforms = alloca ptr, i64 $most_devices
  %for_found = alloca i64
  store i64 0, ptr %for_found
  call i32 @clGetPlatformIDs(i64 $most_devices, ptr %platforms, ptr %for_found)
  %found = load i64, ptr %for_found
  %last = call i64 @llvm.umin.i64(i64 %found, i64 $most_devices)
  br label %test
test:
  %n = phi i64 [0, %entry], [%following, %each]
  %listed = phi i64 [%count, %entry], [%now_listed, %each]
  %more = icmp ult i64 %n, %last
  br i1 %more, label %each, label %out
each:
  %platform = call ptr @follow(ptr %platforms, i64 %n)
  %room = sub i64 $most_devices, %listed
  %rest = call ptr @at(ptr %list, i64 %listed)
  store i64 0, ptr %for_found
  %status = call i32 @clGetDeviceIDs(ptr %platform, i64 %types, i64 %room, ptr %rest, ptr %for_found)
  %is_well = icmp eq i32 %status, 0
  %own = load i64, ptr %for_found
  %taken = call i64 @llvm.umin.i64(i64 %own, i64 %room)
  %added = select i1 %is_well, i64 %taken, i64 0
  %now_listed = add i64 %listed, %added
  %following = add i64 %n, 1
  br label %test, !llvm.loop !0
out:
  ret i64 %listed
}

; List all devices with the GPUs first, and what each lacks. Return how many there are.
define i32 @strop_cl_survey(ptr %devices, ptr %lacks) noinline {
entry:
  %gpus = call i64 @cl.add_devices(ptr %devices, i64 0, i64 $CL_DEVICE_TYPE_GPU)
  %with_cpus = call i64 @cl.add_devices(ptr %devices, i64 %gpus, i64 $CL_DEVICE_TYPE_CPU)
  br label %test
test:
  %n = phi i64 [0, %entry], [%following, %each]
  %more = icmp ult i64 %n, %with_cpus
  br i1 %more, label %each, label %out
each:
  %device = call ptr @follow(ptr %devices, i64 %n)
  %lack = call i64 @cl.lack(ptr %device)
  call void @set(ptr %lacks, i64 %n, i64 %lack)
  %following = add i64 %n, 1
  br label %test, !llvm.loop !0
out:
  %count = trunc i64 %with_cpus to i32
  ret i32 %count
}

; Only the devices that lack nothing have numbers.
define i32 @strop_cl_device(ptr %result, i64 %number) {
entry:
  %devices = alloca ptr, i64 $most_devices
  %lacks = alloca i64, i64 $most_devices
  %status = call i32 @strop_cl_initialize()
  %is_well = icmp eq i32 %status, 0
  br i1 %is_well, label %survey, label %failed
failed:
  ret i32 %status
survey:
  %narrow = call i32 @strop_cl_survey(ptr %devices, ptr %lacks)
  %count = zext i32 %narrow to i64
  br label %test
test:
  %n = phi i64 [0, %survey], [%following, %each]
  %passed = phi i64 [0, %survey], [%now_passed, %each]
  %more = icmp ult i64 %n, %count
  br i1 %more, label %each, label %none
each:
  %is_lacking = call i1 @has(ptr %lacks, i64 %n)
  %step = select i1 %is_lacking, i64 0, i64 1
  %now_passed = add i64 %passed, %step
  %following = add i64 %n, 1
  %is_it = icmp ugt i64 %now_passed, %number
  br i1 %is_it, label %found, label %test, !llvm.loop !0
found:
  %device = call ptr @follow(ptr %devices, i64 %n)
  store ptr %device, ptr %result
  ret i32 0
none:
  ret i32 $NO_DEVICE
}

define i32 @strop_cl_name(ptr %text, i64 %bytes, ptr %device) {
  %status = call i32 @clGetDeviceInfo(ptr %device, i32 $CL_DEVICE_NAME, i64 %bytes, ptr %text,
                                      ptr null)
  ret i32 %status
}

define internal i64 @cl.attribute(i64 %which, ptr %device) noinline {
entry:
  switch i64 %which, label %number [i64 $SUBGROUPS, label %subgroups
                                    i64 $FP16, label %extension
                                    i64 $FP64, label %extension
                                    i64 $MOST_GROUPS, label %groups
                                    i64 $HAS_POOLS, label %none]
subgroups:
  %sizes = call i64 @cl.subgroups(ptr %device)
  ret i64 %sizes
extension:
  %is_half = icmp eq i64 %which, $FP16
  %name = select i1 %is_half, ptr @cl.fp16, ptr @cl.fp64
  %is_there = call i1 @cl.says(ptr %device, i32 $CL_DEVICE_EXTENSIONS, ptr %name)
  %flag = zext i1 %is_there to i64
  ret i64 %flag
groups:
  ret i64 2147483647
none:
  ret i64 0
number:
  %property = trunc i64 %which to i32
  %value = call i64 @cl.number(ptr %device, i32 %property)
  ret i64 %value
}

define i32 @strop_cl_attribute(ptr %result, i64 %which, ptr %device) {
  %value = call i64 @cl.attribute(i64 %which, ptr %device)
  store i64 %value, ptr %result
  ret i32 0
}

; Contexts -----------------------------------------------------------------------------------------

define internal ptr @cl.current() noinline {
  %key = load i32, ptr @cl.key
  %top = call ptr @pthread_getspecific(i32 %key)
  %context = load ptr, ptr %top
  ret ptr %context
}

; Return the current context's device (0), OpenCL context (1) or queue (2).
define internal ptr @cl.own(i64 %n) alwaysinline {
  %context = call ptr @cl.current()
  %member = call ptr @follow(ptr %context, i64 %n)
  ret ptr %member
}

define internal i32 @cl.new_queue(ptr %result, ptr %context) noinline {
  %status = alloca i32
  %device = call ptr @follow(ptr %context, i64 0)
  %handle = call ptr @follow(ptr %context, i64 1)
  %queue = call ptr @clCreateCommandQueueWithProperties(ptr %handle, ptr %device,
                                                        ptr @cl.queue_properties, ptr %status)
  store ptr %queue, ptr %result
  %answer = load i32, ptr %status
  ret i32 %answer
}

; Make a context around one of OpenCL's, whose reference it takes over even if it fails.
define internal i32 @cl.wrap(ptr %result, ptr %device, ptr %handle) noinline {
entry:
  %context = call ptr @calloc(i64 $context_words, i64 8)
  %is_refused = icmp eq ptr %context, null
  br i1 %is_refused, label %undo, label %fill
fill:
  call void @point(ptr %context, i64 0, ptr %device)
  call void @point(ptr %context, i64 1, ptr %handle)
  %word = call i64 @cl.number(ptr %device, i32 $CL_DEVICE_PLATFORM)
  %platform = inttoptr i64 %word to ptr
  %functions = getelementptr %cl.context, ptr %context, i64 0, i32 3
  br label %each
each:
  %n = phi i64 [0, %fill], [%following, %found]
  %name = call ptr @follow(ptr @cl.usm_names, i64 %n)
  %function = call ptr @clGetExtensionFunctionAddressForPlatform(ptr %platform, ptr %name)
  %is_absent = icmp eq ptr %function, null
  br i1 %is_absent, label %undo, label %found
found:
  call void @point(ptr %functions, i64 %n, ptr %function)
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, $usm_count
  br i1 %more, label %each, label %queue, !llvm.loop !0
queue:
  %for_queue = call ptr @at(ptr %context, i64 2)
  %status = call i32 @cl.new_queue(ptr %for_queue, ptr %context)
  %is_well = icmp eq i32 %status, 0
  br i1 %is_well, label %out, label %undo
out:
  store ptr %context, ptr %result
  ret i32 0
undo:
  %failure = phi i32 [$out_of_memory, %entry], [$UNUSABLE, %each], [%status, %queue]
  call i32 @clReleaseContext(ptr %handle)
  call void @free(ptr %context)
  ret i32 %failure
}

define i32 @strop_cl_retain(ptr %result, ptr %device) {
entry:
  %for_status = alloca i32
  %devices = alloca ptr
  store ptr %device, ptr %devices
  %properties = alloca [3 x i64]
  store [3 x i64] [i64 $CL_CONTEXT_PLATFORM, i64 0, i64 0], ptr %properties
  %platform = call i64 @cl.number(ptr %device, i32 $CL_DEVICE_PLATFORM)
  call void @set(ptr %properties, i64 1, i64 %platform)
  %handle = call ptr @clCreateContext(ptr %properties, i32 1, ptr %devices, ptr null, ptr null,
                                      ptr %for_status)
  %status = load i32, ptr %for_status
  %is_well = icmp eq i32 %status, 0
  br i1 %is_well, label %wrap, label %failed
wrap:
  %wrapped = call i32 @cl.wrap(ptr %result, ptr %device, ptr %handle)
  ret i32 %wrapped
failed:
  ret i32 %status
}

; Return a property of a queue that is a word, or 0.
define internal ptr @cl.of_queue(ptr %queue, i32 %which) noinline {
  %result = alloca ptr
  store ptr null, ptr %result
  call i32 @clGetCommandQueueInfo(ptr %queue, i32 %which, i64 8, ptr %result, ptr null)
  %word = load ptr, ptr %result
  ret ptr %word
}

; Like `retain`, for the device and the OpenCL context of a caller's queue.
define i32 @strop_cl_adopt(ptr %result, ptr %queue) {
entry:
  %device = call ptr @cl.of_queue(ptr %queue, i32 $CL_QUEUE_DEVICE)
  %is_invalid = icmp eq ptr %device, null
  br i1 %is_invalid, label %invalid, label %look
invalid:
  ret i32 $CL_INVALID_COMMAND_QUEUE
look:
  %lack = call i64 @cl.lack(ptr %device)
  %is_usable = icmp eq i64 %lack, 0
  br i1 %is_usable, label %wrap, label %unusable
unusable:
  ret i32 $UNUSABLE
wrap:
  %handle = call ptr @cl.of_queue(ptr %queue, i32 $CL_QUEUE_CONTEXT)
  call i32 @clRetainContext(ptr %handle)
  %status = call i32 @cl.wrap(ptr %result, ptr %device, ptr %handle)
  ret i32 %status
}

; Fail unless the queue is for the current context's device and memory.
define i32 @strop_cl_owns(ptr %queue) {
  %device = call ptr @cl.of_queue(ptr %queue, i32 $CL_QUEUE_DEVICE)
  %handle = call ptr @cl.of_queue(ptr %queue, i32 $CL_QUEUE_CONTEXT)
  %own_device = call ptr @cl.own(i64 0)
  %own_handle = call ptr @cl.own(i64 1)
  %same_device = icmp eq ptr %device, %own_device
  %same_handle = icmp eq ptr %handle, %own_handle
  %is_own = and i1 %same_device, %same_handle
  %status = select i1 %is_own, i32 0, i32 $FOREIGN_QUEUE
  ret i32 %status
}

; Unlike CUDA's, it takes the context, as each `retain` makes a new one.
define i32 @strop_cl_release(ptr %context) {
entry:
  %started = call i32 @strop_cl_initialize()
  %is_well = icmp eq i32 %started, 0
  br i1 %is_well, label %release, label %forked
forked:
  ret i32 %started
release:
  %queue = call ptr @follow(ptr %context, i64 2)
  %handle = call ptr @follow(ptr %context, i64 1)
  call i32 @clReleaseCommandQueue(ptr %queue)
  %status = call i32 @clReleaseContext(ptr %handle)
  call void @free(ptr %context)
  ret i32 %status
}

; An entry of a thread's stack is two words: a context, and the entry below.
define i32 @strop_cl_enter(ptr %context) {
entry:
  %status = call i32 @strop_cl_initialize()
  %is_well = icmp eq i32 %status, 0
  br i1 %is_well, label %allocate, label %failed
failed:
  ret i32 %status
allocate:
  %top = call ptr @calloc(i64 2, i64 8)
  %is_refused = icmp eq ptr %top, null
  br i1 %is_refused, label %refused, label %push
refused:
  ret i32 $out_of_memory
push:
  %key = load i32, ptr @cl.key
  %below = call ptr @pthread_getspecific(i32 %key)
  call void @point(ptr %top, i64 0, ptr %context)
  call void @point(ptr %top, i64 1, ptr %below)
  call i32 @pthread_setspecific(i32 %key, ptr %top)
  ret i32 0
}

define i32 @strop_cl_leave() {
  %key = load i32, ptr @cl.key
  %top = call ptr @pthread_getspecific(i32 %key)
  %below = call ptr @follow(ptr %top, i64 1)
  call i32 @pthread_setspecific(i32 %key, ptr %below)
  call void @free(ptr %top)
  ret i32 0
}

; Streams and events -------------------------------------------------------------------------------

define internal ptr @cl.queue(ptr %stream) noinline {
  %own = call ptr @cl.own(i64 2)
  %is_default = icmp eq ptr %stream, null
  %queue = select i1 %is_default, ptr %own, ptr %stream
  ret ptr %queue
}

; Give the queue for a command that is to follow all before it. A caller's may be out of order.
define internal i32 @cl.in_order(ptr %result, ptr %stream) noinline {
entry:
  %queue = call ptr @cl.queue(ptr %stream)
  store ptr %queue, ptr %result
  %properties = call ptr @cl.of_queue(ptr %queue, i32 $CL_QUEUE_PROPERTIES)
  %bits = ptrtoint ptr %properties to i64
  %bit = and i64 %bits, $CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
  %is_ordered = icmp eq i64 %bit, 0
  br i1 %is_ordered, label %out, label %order
order:
  %status = call i32 @clEnqueueBarrierWithWaitList(ptr %queue, i32 0, ptr null, ptr null)
  ret i32 %status
out:
  ret i32 0
}

; Return the earlier of two failures, or 0.
define internal i32 @cl.either(i32 %first, i32 %second) alwaysinline {
  %is_well = icmp eq i32 %first, 0
  %status = select i1 %is_well, i32 %second, i32 %first
  ret i32 %status
}

define i32 @strop_cl_new_stream(ptr %result) {
  %context = call ptr @cl.current()
  %status = call i32 @cl.new_queue(ptr %result, ptr %context)
  ret i32 %status
}

define i32 @strop_cl_end_stream(ptr %queue) {
  %status = call i32 @clReleaseCommandQueue(ptr %queue)
  ret i32 %status
}

define i32 @strop_cl_wait(ptr %stream) {
  %queue = call ptr @cl.queue(ptr %stream)
  %status = call i32 @clFinish(ptr %queue)
  ret i32 %status
}

; OpenCL's events happen once, so ours is a word that holds the latest of those, or 0.
define i32 @strop_cl_new_event(ptr %result) {
  %event = call ptr @calloc(i64 1, i64 8)
  store ptr %event, ptr %result
  %is_refused = icmp eq ptr %event, null
  %status = select i1 %is_refused, i32 $out_of_memory, i32 0
  ret i32 %status
}

define internal void @cl.clear(ptr %event) noinline {
entry:
  %exists = call i1 @has(ptr %event, i64 0)
  br i1 %exists, label %release, label %out
release:
  %latest = load ptr, ptr %event
  call i32 @clReleaseEvent(ptr %latest)
  store ptr null, ptr %event
  br label %out
out:
  ret void
}

define i32 @strop_cl_end_event(ptr %event) {
  call void @cl.clear(ptr %event)
  call void @free(ptr %event)
  ret i32 0
}

; A barrier also holds back the caller's later commands. Without the flush the work might not
; start, and no other queue could wait for it.
define i32 @strop_cl_record(ptr %event, ptr %stream) {
  call void @cl.clear(ptr %event)
  %queue = call ptr @cl.queue(ptr %stream)
  %marked = call i32 @clEnqueueBarrierWithWaitList(ptr %queue, i32 0, ptr null, ptr %event)
  %flushed = call i32 @clFlush(ptr %queue)
  %status = call i32 @cl.either(i32 %marked, i32 %flushed)
  ret i32 %status
}

define i32 @strop_cl_follow(ptr %stream, ptr %event) {
entry:
  %exists = call i1 @has(ptr %event, i64 0)
  br i1 %exists, label %follow, label %out
follow:
  %queue = call ptr @cl.queue(ptr %stream)
  %status = call i32 @clEnqueueBarrierWithWaitList(ptr %queue, i32 1, ptr %event, ptr null)
  ret i32 %status
out:
  ret i32 0
}

define i32 @strop_cl_wait_for_event(ptr %event) {
entry:
  %exists = call i1 @has(ptr %event, i64 0)
  br i1 %exists, label %wait, label %out
wait:
  %status = call i32 @clWaitForEvents(i32 1, ptr %event)
  ret i32 %status
out:
  ret i32 0
}

define i32 @strop_cl_query(ptr %event) {
entry:
  %for_state = alloca i32
  store i32 0, ptr %for_state
  %exists = call i1 @has(ptr %event, i64 0)
  br i1 %exists, label %ask, label %out
ask:
  %latest = load ptr, ptr %event
  %asked = call i32 @clGetEventInfo(ptr %latest, i32 $CL_EVENT_COMMAND_EXECUTION_STATUS, i64 4,
                                    ptr %for_state, ptr null)
  %state = load i32, ptr %for_state ; 0 once it is complete, and negative if it has failed
  %is_pending = icmp sgt i32 %state, 0
  %answer = select i1 %is_pending, i32 $not_ready, i32 %state
  %status = call i32 @cl.either(i32 %asked, i32 %answer)
  ret i32 %status
out:
  ret i32 0
}

define internal i32 @cl.nanoseconds(ptr %result, ptr %event) alwaysinline {
  %latest = load ptr, ptr %event
  store i64 0, ptr %result
  %status = call i32 @clGetEventProfilingInfo(ptr %latest, i32 $CL_PROFILING_COMMAND_END, i64 8,
                                              ptr %result, ptr null)
  ret i32 %status
}

define i32 @strop_cl_elapsed(ptr %result, ptr %start, ptr %end) {
  %for_start = alloca i64
  %for_end = alloca i64
  %first = call i32 @cl.nanoseconds(ptr %for_start, ptr %start)
  %second = call i32 @cl.nanoseconds(ptr %for_end, ptr %end)
  %began = load i64, ptr %for_start
  %ended = load i64, ptr %for_end
  %between = sub i64 %ended, %began
  %nanoseconds = sitofp i64 %between to float
  %milliseconds = fdiv float %nanoseconds, 1.0e6
  store float %milliseconds, ptr %result
  %status = call i32 @cl.either(i32 %first, i32 %second)
  ret i32 %status
}

; Memory -------------------------------------------------------------------------------------------

; Drivers give all of these statuses for too many bytes, and some give none.
define internal i32 @cl.allocated(ptr %result, ptr %memory, ptr %for_status) noinline {
entry:
  store ptr %memory, ptr %result
  %status = load i32, ptr %for_status
  %is_refused = icmp eq ptr %memory, null
  br i1 %is_refused, label %refused, label %out
refused:
  switch i32 %status, label %out [i32 0, label %exhausted
                                  i32 $CL_MEM_OBJECT_ALLOCATION_FAILURE, label %exhausted
                                  i32 $CL_OUT_OF_RESOURCES, label %exhausted
                                  i32 $CL_OUT_OF_HOST_MEMORY, label %exhausted
                                  i32 $CL_INVALID_BUFFER_SIZE, label %exhausted]
exhausted:
  ret i32 $out_of_memory
out:
  ret i32 %status
}

define i32 @strop_cl_allocate(ptr %result, i64 %bytes) {
  %for_status = alloca i32
  %device = call ptr @cl.own(i64 0)
  %handle = call ptr @cl.own(i64 1)
  %memory = call ptr @clDeviceMemAllocINTEL(ptr %handle, ptr %device, ptr null, i64 %bytes,
                                            i32 $buffer_alignment, ptr %for_status)
  %status = call i32 @cl.allocated(ptr %result, ptr %memory, ptr %for_status)
  ret i32 %status
}

define i32 @strop_cl_pin(ptr %result, i64 %bytes) {
  %for_status = alloca i32
  %handle = call ptr @cl.own(i64 1)
  %memory = call ptr @clHostMemAllocINTEL(ptr %handle, ptr null, i64 %bytes, i32 0, ptr %for_status)
  %status = call i32 @cl.allocated(ptr %result, ptr %memory, ptr %for_status)
  ret i32 %status
}

; Callers have waited for their work. PoCL's blocking free crashes while another thread queues more.
define i32 @strop_cl_free(ptr %memory) {
  %handle = call ptr @cl.own(i64 1)
  %status = call i32 @clMemFreeINTEL(ptr %handle, ptr %memory)
  ret i32 %status
}

define i32 @strop_cl_copy(ptr %to, ptr %from, i64 %bytes, ptr %stream) {
  %for_queue = alloca ptr
  %ordered = call i32 @cl.in_order(ptr %for_queue, ptr %stream)
  %queue = load ptr, ptr %for_queue
  %copied = call i32 @clEnqueueMemcpyINTEL(ptr %queue, i32 0, ptr %to, ptr %from, i64 %bytes, i32 0,
                                           ptr null, ptr null)
  %status = call i32 @cl.either(i32 %ordered, i32 %copied)
  ret i32 %status
}

define i32 @strop_cl_fill(ptr %to, i8 %byte, i64 %bytes, ptr %stream) {
  %pattern = alloca i8
  store i8 %byte, ptr %pattern
  %for_queue = alloca ptr
  %ordered = call i32 @cl.in_order(ptr %for_queue, ptr %stream)
  %queue = load ptr, ptr %for_queue
  %filled = call i32 @clEnqueueMemFillINTEL(ptr %queue, ptr %to, ptr %pattern, i64 1, i64 %bytes,
                                            i32 0, ptr null, ptr null)
  %status = call i32 @cl.either(i32 %ordered, i32 %filled)
  ret i32 %status
}

; Code ---------------------------------------------------------------------------------------------

define internal i1 @cl.suits(ptr %image, ptr %device) {
  %subgroup = call i64 @get(ptr %image, i64 0)
  %local = call i64 @get(ptr %image, i64 1)
  %fp16 = call i64 @get(ptr %image, i64 2)
  %fp64 = call i64 @get(ptr %image, i64 3)
  %own_subgroups = call i64 @cl.attribute(i64 $SUBGROUPS, ptr %device)
  %own_local = call i64 @cl.attribute(i64 $CL_DEVICE_LOCAL_MEM_SIZE, ptr %device)
  %own_fp16 = call i64 @cl.attribute(i64 $FP16, ptr %device)
  %own_fp64 = call i64 @cl.attribute(i64 $FP64, ptr %device)
  %common = and i64 %subgroup, %own_subgroups
  %has_subgroup = icmp ne i64 %common, 0
  %has_local = icmp ule i64 %local, %own_local
  %has_fp16 = icmp ule i64 %fp16, %own_fp16
  %has_fp64 = icmp ule i64 %fp64, %own_fp64
  %has_sizes = and i1 %has_subgroup, %has_local
  %has_floats = and i1 %has_fp16, %has_fp64
  %suits = and i1 %has_sizes, %has_floats
  ret i1 %suits
}

define internal void @cl.keep_log(ptr %program, ptr %device) noinline {
entry:
  %for_bytes = alloca i64
  store i64 0, ptr %for_bytes
  call i32 @clGetProgramBuildInfo(ptr %program, ptr %device, i32 $CL_PROGRAM_BUILD_LOG, i64 0,
                                  ptr null, ptr %for_bytes)
  %bytes = load i64, ptr %for_bytes
  %room = add i64 %bytes, 1
  %log = call ptr @calloc(i64 %room, i64 1)
  %is_refused = icmp eq ptr %log, null
  br i1 %is_refused, label %out, label %keep
keep:
  call i32 @clGetProgramBuildInfo(ptr %program, ptr %device, i32 $CL_PROGRAM_BUILD_LOG, i64 %bytes,
                                  ptr %log, ptr null)
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr @cl.build_log, i64 900, ptr @cl.log_format, ptr %log)
  call void @free(ptr %log)
  br label %out
out:
  ret void
}

; A module is two words: a program, and the last of its kernels.
;
; OpenCL lets float32's quotients and square roots be some units off, unless it is asked not to.
define i32 @strop_cl_load(ptr %result, ptr %image) {
entry:
  %for_status = alloca i32
  %context = call ptr @cl.current() ; which starts as a list of one device
  %device = call ptr @cl.own(i64 0)
  %suits = call i1 @cl.suits(ptr %image, ptr %device)
  br i1 %suits, label %create, label %unsuited
unsuited:
  ret i32 $UNSUITED
create:
  %handle = call ptr @cl.own(i64 1)
  %bytes = call i64 @get(ptr %image, i64 4)
  %code = getelementptr %cl.image, ptr %image, i64 0, i32 5
  %program = call ptr @clCreateProgramWithIL(ptr %handle, ptr %code, i64 %bytes, ptr %for_status)
  %created = load i32, ptr %for_status
  %is_created = icmp eq i32 %created, 0
  br i1 %is_created, label %build, label %failed
failed:
  ret i32 %created
build:
  %abilities = call i64 @cl.number(ptr %device, i32 $CL_DEVICE_SINGLE_FP_CONFIG)
  %bit = and i64 %abilities, $CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
  %can_round = icmp ne i64 %bit, 0
  %options = select i1 %can_round, ptr @cl.rounding, ptr null
  %built = call i32 @clBuildProgram(ptr %program, i32 1, ptr %context, ptr %options, ptr null,
                                    ptr null)
  %is_built = icmp eq i32 %built, 0
  br i1 %is_built, label %allocate, label %explain
explain:
  call void @cl.keep_log(ptr %program, ptr %device)
  br label %undo
allocate:
  %module = call ptr @calloc(i64 2, i64 8)
  %is_refused = icmp eq ptr %module, null
  br i1 %is_refused, label %undo, label %out
undo:
  %status = phi i32 [%built, %explain], [$out_of_memory, %allocate]
  call i32 @clReleaseProgram(ptr %program)
  ret i32 %status
out:
  store ptr %program, ptr %module
  store ptr %module, ptr %result
  ret i32 0
}

define i32 @strop_cl_unload(ptr %module) {
entry:
  %last = call ptr @follow(ptr %module, i64 1)
  br label %test
test:
  %kernel = phi ptr [%last, %entry], [%before, %each]
  %is_over = icmp eq ptr %kernel, null
  br i1 %is_over, label %out, label %each
each:
  %handle = load ptr, ptr %kernel
  %before = call ptr @follow(ptr %kernel, i64 1)
  call i32 @clReleaseKernel(ptr %handle)
  call void @free(ptr %kernel)
  br label %test
out:
  %program = load ptr, ptr %module
  %status = call i32 @clReleaseProgram(ptr %program)
  call void @free(ptr %module)
  ret i32 %status
}

define internal i32 @cl.allow(ptr %handle, i32 %access) alwaysinline {
  %yes = alloca i32
  store i32 1, ptr %yes
  %status = call i32 @clSetKernelExecInfo(ptr %handle, i32 %access, i64 4, ptr %yes)
  ret i32 %status
}

; A kernel gets its addresses as integers, so the driver is told that it may use any USM.
define i32 @strop_cl_kernel(ptr %result, ptr %module, ptr %name) {
entry:
  %for_status = alloca i32
  %program = load ptr, ptr %module
  %handle = call ptr @clCreateKernel(ptr %program, ptr %name, ptr %for_status)
  %created = load i32, ptr %for_status
  %is_created = icmp eq i32 %created, 0
  br i1 %is_created, label %allocate, label %failed
failed:
  ret i32 %created
allocate:
  %kernel = call ptr @calloc(i64 11, i64 8)
  %is_refused = icmp eq ptr %kernel, null
  br i1 %is_refused, label %refused, label %fill
refused:
  call i32 @clReleaseKernel(ptr %handle)
  ret i32 $out_of_memory
fill:
  %before = call ptr @follow(ptr %module, i64 1)
  store ptr %handle, ptr %kernel
  call void @point(ptr %kernel, i64 1, ptr %before)
  call void @point(ptr %module, i64 1, ptr %kernel)
  store ptr %kernel, ptr %result
  %for_count = call ptr @at(ptr %kernel, i64 2)
  %counted = call i32 @clGetKernelInfo(ptr %handle, i32 $CL_KERNEL_NUM_ARGS, i64 4, ptr %for_count,
                                       ptr null)
  %parameters = load i64, ptr %for_count
  %words = sub i64 %parameters, 1 ; the last is the shared memory
  store i64 %words, ptr %for_count
  %host = call i32 @cl.allow(ptr %handle, i32 $CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL)
  %device = call i32 @cl.allow(ptr %handle, i32 $CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL)
  %shared = call i32 @cl.allow(ptr %handle, i32 $CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL)
  %first = call i32 @cl.either(i32 %counted, i32 %host)
  %second = call i32 @cl.either(i32 %device, i32 %shared)
  %status = call i32 @cl.either(i32 %first, i32 %second)
  ret i32 %status
}

define i32 @strop_cl_launch(ptr %kernel, i64 %blocks, i64 %grid_y, i64 %grid_z, i64 %threads,
                            i64 %block_y, i64 %block_z, i64 %shared, ptr %stream, ptr %parameters) {
entry:
  %for_queue = alloca ptr
  %local = alloca i64
  %global = alloca i64
  %all = mul i64 %blocks, %threads
  store i64 %threads, ptr %local
  store i64 %all, ptr %global
  %handle = load ptr, ptr %kernel
  %words = call i64 @get(ptr %kernel, i64 2)
  %mutex = getelementptr %cl.kernel, ptr %kernel, i64 0, i32 3
  %ordered = call i32 @cl.in_order(ptr %for_queue, ptr %stream)
  call i32 @pthread_mutex_lock(ptr %mutex)
  %room = call i64 @llvm.umax.i64(i64 %shared, i64 16) ; OpenCL refuses none
  %reserved = call i32 @clSetKernelArg(ptr %handle, i64 %words, i64 %room, ptr null)
  %prepared = call i32 @cl.either(i32 %ordered, i32 %reserved)
  br label %test
test:
  %n = phi i64 [0, %entry], [%following, %each]
  %so_far = phi i32 [%prepared, %entry], [%given, %each]
  %is_well = icmp eq i32 %so_far, 0
  br i1 %is_well, label %choose, label %out
choose:
  %more = icmp ult i64 %n, %words
  br i1 %more, label %each, label %launch
each:
  %word = call ptr @follow(ptr %parameters, i64 %n)
  %given = call i32 @clSetKernelArg(ptr %handle, i64 %n, i64 8, ptr %word)
  %following = add i64 %n, 1
  br label %test, !llvm.loop !0
launch:
  %queue = load ptr, ptr %for_queue
  %launched = call i32 @clEnqueueNDRangeKernel(ptr %queue, ptr %handle, i32 1, ptr null,
                                               ptr %global, ptr %local, i32 0, ptr null, ptr null)
  br label %out
out:
  %status = phi i32 [%so_far, %test], [%launched, %launch]
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret i32 %status
}
